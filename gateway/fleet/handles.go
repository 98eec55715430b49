package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/gateway/upstream"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// With several replicas, a caller's session is noted in the cluster, so that whichever
// replica serves the caller next goes on with it, on the same instance.

const handleLife = 7 * 24 * time.Hour

type handle struct {
	upstream.Handle
	Address string
	Holder  cluster.ID
}

func (r *release) sharesHandles() bool {
	return r.fleet.Cluster != nil && (r.connection.Isolation == "" || r.connection.Isolation == perCaller)
}

func (r *release) handleKey(o owner) string {
	return fmt.Sprintf("backend session %q %q %d", r.savedName(), o.Party, o.abilities)
}

// inherited looks up the session that another replica has for the call, and returns its instance's address.
func (r *release) inherited(ctx context.Context, c *Call) string {
	if !r.sharesHandles() || c.inherited != nil {
		return ""
	}
	o, h := r.ownerOf(c), new(handle)
	portable := func(i *instance) bool { return i.transport == registry.Streamable && !i.isShared() }
	if !r.pool.Any(portable) || r.fleet.sessions.has(o, r) || !r.fleet.Cluster.Get(ctx, r.handleKey(o), h) {
		return ""
	}
	c.inherited = h
	return h.Address
}

// begin opens a caller's session, or goes on with an inherited one.
func (s *slot) begin(ctx context.Context) (session upstream.Session, err error) {
	i := s.instance
	if h := s.inherited.Swap(nil); h != nil && h.Address == i.address {
		session, err = upstream.Resume(ctx, i.backend, s.client, h.Handle)
	} else {
		session, err = i.backend.Open(ctx, s.client)
	}
	if h, ok := upstream.HandleOf(session); ok && i.sharesHandles() {
		_ = i.fleet.Cluster.Put(ctx, i.handleKey(s.owner), handle{h, i.address, i.fleet.Cluster.Self()}, handleLife) // without it, the session only cannot move
	}
	return session, err
}

// finish closes a session, but leaves it open at the backend if another replica has it or may want it.
func (s *slot) finish(session upstream.Session) {
	i := s.instance
	own, portable := upstream.HandleOf(session)
	if !portable || s == i.own || !i.sharesHandles() {
		session.Close()
		return
	}
	var noted handle
	ctx, key, c := context.Background(), i.handleKey(s.owner), i.fleet.Cluster
	if i.fleet.stopping.Load() {
		upstream.Detach(session)
		return
	}
	if c.Get(ctx, key, &noted) && noted.ID == own.ID {
		if noted.Holder != c.Self() {
			upstream.Detach(session)
			return
		}
		_ = c.Delete(ctx, key) // or it lapses
	}
	session.Close()
}
