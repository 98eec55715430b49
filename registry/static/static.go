// Package static is a source whose servers are handed to it, such as those that gateway.yaml lists.
package static

import (
	"context"
	"reflect"
	"sync"

	"github.com/mcpgateway/mcp-gateway/registry"
)

// A Source publishes the servers that it was last given. It is safe for concurrent use.
type Source struct {
	mu      sync.Mutex
	servers []*registry.Server
	changed chan struct{} // closed and replaced by Set
}

// New returns a source with no servers.
func New() *Source {
	return &Source{changed: make(chan struct{})}
}

// Set replaces the servers, which the caller must not change afterwards.
// One that equals the server it replaces keeps the earlier pointer.
func (s *Source) Set(servers []*registry.Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := make(map[string]*registry.Server, len(s.servers))
	for _, server := range s.servers {
		before[server.Name] = server
	}
	s.servers = make([]*registry.Server, len(servers))
	for i, server := range servers {
		if old := before[server.Name]; reflect.DeepEqual(old, server) {
			server = old
		}
		s.servers[i] = server
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

// Watch implements [registry.Source].
func (s *Source) Watch(ctx context.Context, publish func(registry.View)) {
	for {
		s.mu.Lock()
		servers, changed := s.servers, s.changed
		s.mu.Unlock()
		publish(registry.View{Servers: servers})
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
