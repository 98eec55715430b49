package policy_test

import (
	"fmt"
	"log"
	"time"

	"github.com/mcpgateway/mcp-gateway/policy"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

func Example() {
	p, err := policy.Parse("policies.yaml", []byte(`
roles:
  finance: {allow: ["billing/*"]}
tenants:
  acme: {servers: [billing]}
rules:
  - {name: big-refunds, match: [billing/refund], when: "args.amount > 1000", effect: approve}
`))
	if err != nil {
		log.Fatal(err)
	}
	ann := &policy.Caller{CallerID: policy.CallerID{Tenant: "acme", Subject: "ann"}, Roles: []string{"finance"}}
	access, err := p.Access(ann)
	if err != nil {
		log.Fatal(err)
	}
	refund := policy.Item{Server: "billing", Name: "refund"}
	decision := access.Decide(refund)
	fmt.Println(decision.Allowed, decision.Rule)

	verdict := decision.Judge(ann, refund, rawjson.Literal(`{"amount":1000.01}`), time.Now())
	fmt.Println(verdict.Effect, verdict.Rule)
	// Output:
	// true finance: billing/*
	// approve big-refunds
}
