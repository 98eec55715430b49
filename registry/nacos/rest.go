package nacos

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/registry/nacos/internal/remote"
)

// noteREST records a binding whose service does not speak MCP, and returns it as one to that plain service alone.
func (s *scope) noteREST(b registry.Binding) registry.Binding {
	if !b.REST {
		return b
	}
	if b.REST, b.Group = false, cmp.Or(b.Group, s.groups[0]); s.rest == nil {
		s.rest = map[remote.Key]bool{}
	}
	s.rest[remote.Key{Namespace: b.Namespace, Group: b.Group, Name: b.Name}] = true
	return b
}

// restService resolves a service that gateway.yaml describes. Its instances need no metadata, and it stays known without any.
func (r *resolver) restService() {
	r.next.name = r.id.Key.Name
	var release registry.Release
	if service, isDubbo := parseDubboService(r.id.Key.Name); isDubbo {
		release = r.dubboRelease(service)
	} else {
		release.Instances = r.restInstances(r.id.Key, r.hosts(r.id.Key))
	}
	r.releases, r.contenders = []registry.Release{release}, []contender{{volunteered: true}}
	r.finish(nil)
}

func (r *resolver) restInstances(service remote.Key, hosts []host) (instances []registry.Instance) {
	for _, h := range hosts {
		if h.Address == "" {
			r.reportHost(service, h)
		} else if h.Weight > 0 {
			instances = append(instances, registry.Instance{URL: h.url(&content{}), Transport: registry.REST, Weight: h.Weight})
		}
	}
	return instances
}

// ReadConfigAt is [Client.ReadConfig] for a config written nacos://NAMESPACE/GROUP/DATA_ID.
func (c *Client) ReadConfigAt(ctx context.Context, address string) ([]byte, error) {
	ref, err := ParseConfigRef(address)
	if err != nil {
		return nil, err
	}
	return c.ReadConfig(ctx, ref)
}

// PublishService keeps an instance with no metadata registered in the first namespace and group, as an ordinary service does itself.
func (c *Client) PublishService(name, url string) (*Publication, error) {
	a, err := c.advert(Registration{Name: name, URL: url})
	if err != nil {
		return nil, fmt.Errorf("registering %q: %w", name, err)
	}
	p := &Publication{tried: make(chan struct{})}
	keep := func(conn *remote.Conn) {
		for {
			err := conn.Register(remote.Key{Namespace: a.Namespace, Group: a.Group, Name: name}, a.instance)
			if err == nil {
				c.note(p, []registry.Origin{{Kind: registry.PlainService, Namespace: a.Namespace, Group: a.Group, Name: name}}, nil)
				<-conn.Done() // with which the instance goes
				return
			}
			c.note(p, nil, err)
			select {
			case <-conn.Done():
				return
			case <-time.After(retryPause):
			}
		}
	}
	p.stop, _ = c.start(context.Background(), func(ctx context.Context) {
		c.cluster.Stay(ctx, remote.Events{}, keep, func(err error) { c.note(p, nil, err) })
	})
	return p, nil
}
