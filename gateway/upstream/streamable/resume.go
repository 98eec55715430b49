package streamable

import "github.com/mcpgateway/mcp-gateway/gateway/upstream"

var _ upstream.Portable = (*channel)(nil)

func (c *channel) SessionID() string { return c.session }
func (c *channel) Resume(id string)  { c.session = id }
