package auth_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/auth"
	"github.com/mcpgateway/mcp-gateway/policy"
)

func Example() {
	issuer := auth.Issuer{Issuer: "local", Audience: "mcp-gateway", Secret: auth.NewSecret()}
	a, err := auth.New(auth.Options{JWT: []auth.Issuer{issuer}})
	if err != nil {
		log.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodPost, "/mcp", nil)
	_, err = a.Authenticate(r)
	fmt.Println(auth.ReasonOf(err), "-", a.Challenge("https://mcp.example.com/mcp", err))

	token, err := issuer.Mint(policy.Caller{CallerID: policy.CallerID{Tenant: "acme", Subject: "ann"}}, time.Hour)
	if err != nil {
		log.Fatal(err)
	}
	r.Header.Set("Authorization", "Bearer "+token)
	fmt.Println(a.Authenticate(r))
	// Output:
	// missing - Bearer realm="mcp-gateway"
	// acme/ann <nil>
}
