package gateway

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/gateway/approval"
	"github.com/mcpgateway/mcp-gateway/gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/fleet"
	"github.com/mcpgateway/mcp-gateway/gateway/pin"
	"github.com/mcpgateway/mcp-gateway/policy"
)

// These methods are for an admin interface, which must check its own callers' rights.

// Authenticate returns who sent r, by the credentials that the endpoint accepts now.
func (g *Gateway) Authenticate(r *http.Request) (*auth.Identity, error) {
	return g.state.Load().auth.Authenticate(r)
}

// Policy returns the policy in force.
func (g *Gateway) Policy() *policy.Policy { return g.state.Load().policy }

// Backends returns what is known of the servers now.
func (g *Gateway) Backends() *fleet.Snapshot { return g.state.Load().fleet }

// Approvals returns the calls that wait for a person.
func (g *Gateway) Approvals() *approval.Store { return g.approvals }

// Pins returns a tool's accepted definitions, oldest first.
func (g *Gateway) Pins(server, tool string) []pin.Pin { return g.pins.Of(server, tool) }

// Accept lets definitions of pinned tools be listed, a moment after it returns.
func (g *Gateway) Accept(pins []pin.Pin) error {
	defer g.fleet.Repin()
	return g.pins.Accept(pins)
}
