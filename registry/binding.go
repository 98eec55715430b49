package registry

import (
	"errors"

	"github.com/mcpgateway/mcp-gateway/internal/yamlfile"
	"github.com/mcpgateway/mcp-gateway/registry/internal/ident"
)

// A Binding says which entry in Nacos, and no other, is a given server.
type Binding struct {
	// Namespace defaults to the first that is watched, and need not be among those.
	Namespace string `yaml:"namespace"`
	// Group, if set, means the plain service in that group, and never an entry of the MCP registry.
	Group string `yaml:"group"`
	// Name defaults to the server's name.
	Name string `yaml:"name"`
	// REST means a plain service that does not speak MCP, in Group or else the first that is watched.
	REST bool `yaml:"-"`
}

// Validate reports each setting that is wrong. A nil binding has none.
func (b *Binding) Validate() error {
	if b == nil {
		return nil
	}
	return errors.Join(yamlfile.Under("namespace", ident.Namespace(b.Namespace)), yamlfile.Under("group", ident.Group(b.Group)))
}
