package gateway_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/fleet"
	"github.com/mcpgateway/mcp-gateway/policy"
)

// A program of your own can serve a gateway. Errors are ignored here for brevity.
func Example() {
	crm := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	for _, name := range []string{"query", "delete"} {
		crm.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, nil)
	}
	backend := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return crm }, nil))
	defer backend.Close()

	dir, _ := os.MkdirTemp("", "gateway")
	defer os.RemoveAll(dir)
	log, _ := audit.Open(audit.Options{Dir: filepath.Join(dir, "audit")})
	defer log.Close()

	issuer := auth.Issuer{Issuer: "local", Audience: "mcp-gateway", Secret: auth.NewSecret()}
	var config gateway.Config
	config.Auth, _ = auth.New(auth.Options{JWT: []auth.Issuer{issuer}})
	config.Policy, _ = policy.Parse("policies.yaml", []byte(`
roles: {reader: {allow: [crm/query]}}
tenants: {acme: {servers: [crm], default_roles: [reader]}}`))
	config.Options.Backends.Servers = map[string]fleet.ServerOptions{"crm": {URLs: []string{backend.URL}}}
	g, _ := gateway.New(gateway.Wiring{Audit: log, StateDir: dir, Logger: slog.New(slog.DiscardHandler)}, config)
	defer g.Close()
	for g.Ready() != nil {
		time.Sleep(time.Millisecond)
	}

	token, _ := issuer.Mint(policy.Caller{CallerID: policy.CallerID{Tenant: "acme", Subject: "ann"}}, time.Hour)
	request := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
	request.Header.Set("Authorization", "Bearer "+token)
	response := httptest.NewRecorder()
	g.ServeHTTP(response, request)
	fmt.Println(response.Body)
	// Output: {"jsonrpc":"2.0","id":1,"result":{"tools":[{"inputSchema":{"type":"object"},"name":"crm__query"}]}}
}
