package nacos

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/registry/nacos/internal/remote"
)

// Watch implements [registry.Source]. It also returns when the client is closed.
// Problems are in the view, and are not logged.
func (c *Client) Watch(ctx context.Context, publish func(registry.View)) {
	_, done := c.start(ctx, func(ctx context.Context) {
		w := &watcher{
			client: c, publish: publish, discovery: newDiscovery(c.scope.Load(), c.timing),
			surveys: make(chan survey), losses: make(chan error), notices: newNotices(),
		}
		w.load()
		var connection sync.WaitGroup
		connection.Go(func() { w.connect(ctx) })
		w.run(ctx)
		connection.Wait()
	})
	<-done
}

// A watcher feeds a discovery with what happens, and publishes and saves the result.
type watcher struct {
	*discovery
	client  *Client
	publish func(registry.View)
	surveys chan survey
	losses  chan error
	notices *notices
	knocked chan map[absentee]bool // gives the absentees that have left; nil while none is being tried

	published  *registry.View
	saveDue    <-chan time.Time // nil while nothing is unsaved
	savedAt    time.Time
	saveFailed bool
}

// connect surveys Nacos whenever it can be reached. It runs apart, so that a slow listing delays no pushed change.
func (w *watcher) connect(ctx context.Context) {
	events := remote.Events{
		ServiceChanged: func(group, name string) { w.notices.add(remote.Key{Group: group, Name: name}) },
		ConfigChanged:  w.notices.add,
	}
	poll := func(conn *remote.Conn) {
		tick := time.Tick(w.client.options.PollInterval)
		for askEpoch := true; conn.Err() == nil; {
			scope := w.client.scope.Load()
			s := w.client.survey(ctx, conn, scope)
			if askEpoch {
				s.epoch = w.client.cluster.Epoch(ctx)
				askEpoch = s.epoch != ""
			}
			if conn.Err() == nil {
				send(ctx, w.surveys, s)
			}
			select {
			case <-tick:
			case <-scope.replaced:
			case <-conn.Done():
			}
		}
	}
	w.client.cluster.Stay(ctx, events, poll, func(err error) { send(ctx, w.losses, err) })
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}

func (w *watcher) run(ctx context.Context) {
	patience := time.After(w.timing.firstView)
	for {
		select {
		case <-ctx.Done():
			w.save()
			return
		case <-w.saveDue:
			w.save()
			continue
		case <-patience:
			if w.published == nil {
				w.lose(errors.New("it has not answered yet"))
			}
		case err := <-w.losses:
			w.save()
			w.lose(err)
		case s := <-w.surveys:
			w.followScope()
			w.take(s, time.Now())
		case <-w.scope.replaced:
			w.followScope()
			if w.published == nil {
				continue
			}
		case w.departed = <-w.knocked:
			w.knocked = nil
		case <-w.notices.ready:
		}
		w.update(ctx)
		w.knock(ctx)
	}
}

func (w *watcher) knock(ctx context.Context) {
	if absentees := w.absentees; len(absentees) > 0 && w.knocked == nil {
		result := make(chan map[absentee]bool, 1)
		w.knocked = result
		go func() { result <- w.client.findDeparted(ctx, absentees) }()
	}
}

func (w *watcher) followScope() {
	if scope := w.client.scope.Load(); scope != w.scope {
		w.rescope(scope, time.Now())
	}
}

func (w *watcher) update(ctx context.Context) {
	for key := range w.notices.take() {
		w.notice(key)
	}
	w.catchUp(time.Now())
	view := w.view(time.Now())
	if ctx.Err() != nil || w.published != nil && sameView(*w.published, view) {
		return
	}
	w.published = &view
	w.client.metrics.view.Store(&view)
	w.publish(view)
	if w.saveDue == nil && w.last.conn != nil {
		w.saveDue = time.After(time.Until(w.savedAt.Add(w.timing.save)))
	}
	time.Sleep(w.timing.coalesce)
}

func sameView(a, b registry.View) bool {
	return slices.Equal(a.Servers, b.Servers) && slices.Equal(a.Problems, b.Problems) && a.StaleSince.Equal(b.StaleSince)
}

// notices gathers the keys that Nacos has pushed. That of a service has no namespace.
type notices struct {
	ready chan struct{}
	mu    sync.Mutex
	keys  map[remote.Key]struct{}
}

func newNotices() *notices {
	return &notices{ready: make(chan struct{}, 1), keys: map[remote.Key]struct{}{}}
}

func (n *notices) add(key remote.Key) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.keys[key] = struct{}{}
	select {
	case n.ready <- struct{}{}:
	default:
	}
}

func (n *notices) take() map[remote.Key]struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	keys := n.keys
	n.keys = map[remote.Key]struct{}{}
	return keys
}
