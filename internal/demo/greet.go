package demo

import (
	"io"
	"text/template"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/config"
	"github.com/mcpgateway/mcp-gateway/internal/service"
	"github.com/mcpgateway/mcp-gateway/policy"
)

var greeting = template.Must(template.New("").Parse(`
The gateway is at {{.URL}}

Two tenants see different tools. Their tokens:

  export ACME={{.Acme}}
  export GLOBEX={{.Globex}}

Call a tool:

  curl {{.URL}} -H "Authorization: Bearer {{.Acme}}" -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"crm__query_customer","arguments":{"id":"C-1"}}}'

List the other tenant's tools:

  curl {{.URL}} -H "Authorization: Bearer $GLOBEX" -d '{"jsonrpc":"2.0","id":2,"method":"tools/list"}'

Add it to Claude Code (.mcp.json) or Cursor (mcp.json):

  {"mcpServers": {"gateway": {"type": "http", "url": "{{.URL}}", "headers": {"Authorization": "Bearer {{.Acme}}"}}}}

Audit log  {{.Config.Audit.Dir}}
Policy     {{.Config.Policy}} (edit it: changes apply at once)
Metrics    {{.Admin}}/metrics

Press Ctrl-C to stop.
`))

func greet(out io.Writer, s *service.Service, c *config.Config) error {
	page := struct {
		URL, Admin, Acme, Globex string
		Config                   *config.Config
	}{URL: s.URL() + "/mcp", Admin: s.AdminURL(), Config: c}
	for tenant, token := range map[string]*string{"acme": &page.Acme, "globex": &page.Globex} {
		var err error
		if *token, err = c.Auth.JWT[0].Mint(policy.Caller{CallerID: policy.CallerID{Tenant: tenant, Subject: "demo-agent"}}, 24*time.Hour); err != nil {
			return err
		}
	}
	return greeting.Execute(out, page)
}
