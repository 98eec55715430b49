package fleet_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/fleet"
)

func Example() {
	server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	server.AddTool(&mcp.Tool{Name: "query", InputSchema: map[string]any{"type": "object"}}, nil)
	backend := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer backend.Close()

	settings, _ := fleet.Prepare(fleet.Options{Servers: map[string]fleet.ServerOptions{"crm": {URLs: []string{backend.URL}}}}, nil, nil)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	fleet.New(fleet.Wiring{
		Log:  slog.New(slog.DiscardHandler),
		Mask: func(text string) string { return text },
		Publish: func(snapshot *fleet.Snapshot) {
			for tool := range snapshot.Catalog.Server("crm").All(catalog.Tools) {
				fmt.Println(tool.Public)
				stop()
			}
		},
	}, settings).Run(ctx)
	// Output: crm__query
}
