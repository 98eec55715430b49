// Package nacos finds MCP servers in Nacos.
package nacos

import (
	"context"

	"github.com/mcpgateway/mcp-gateway/registry"
)

const defaultVersion = "1.0.0"

// A Client talks to one Nacos.
type Client struct{ options Options }

// New checks the options. It does not contact Nacos.
func New(o Options) (*Client, error) { return &Client{o.withDefaults()}, o.Validate() }

// Watch implements [registry.Source].
func (c *Client) Watch(ctx context.Context, publish func(registry.View)) {
	publish(registry.View{Problems: []registry.Problem{{Cause: "discovery in Nacos is not built yet"}}})
	<-ctx.Done()
}

// SetBindings replaces [Options.Bindings].
func (c *Client) SetBindings(bindings map[string]Binding) { c.options.Bindings = bindings }

// Close ends all that the client does.
func (c *Client) Close() {}
