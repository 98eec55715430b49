package upstream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/gateway/wire"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// maxQuestions bounds the requests that a backend may have open on one call, or on a session outside any call.
// As many again are refused, and any beyond those are dropped.
const maxQuestions = 64

// A call is a request in flight.
type call struct {
	*Request
	id    int64
	token rawjson.Value // the caller's progress token
	out   Outgoing
	asked atomic.Bool
	open  atomic.Int32 // questions that its peer has been given
}

// mayAsk reports whether a backend can have something to ask, or to log, on behalf of this request.
func (c *call) mayAsk() bool {
	return c.Method == wire.CallTool || c.Method == wire.GetPrompt || c.Method == wire.ReadResource || c.Method == wire.Complete
}

// likelierThan prefers a call that is not waiting for an answer already, and then the one that began last.
func (c *call) likelierThan(other *call) bool {
	return other == nil || cmp.Or(cmp.Compare(other.open.Load(), c.open.Load()), cmp.Compare(c.id, other.id)) > 0
}

// A question is a backend's request that waits for the client.
type question struct {
	id     rawjson.Value
	on     *call // nil unless it came on a call's own stream
	cancel context.CancelFunc
}

// routes knows whom a backend's message may be for.
type routes struct {
	mu          sync.Mutex
	calls       map[int64]*call // of a stateful session only: elsewhere all comes on the call's own stream
	questions   map[*call][]*question
	subscribers map[*Request]string // their URIs
}

func (r *routes) add(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = make(map[int64]*call)
	}
	r.calls[c.id] = c
}

func (r *routes) finish(c *call, added bool) {
	if !added && !c.asked.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, c.id)
	for _, q := range r.questions[c] {
		q.cancel()
	}
}

func (r *routes) call(id rawjson.Value) *call {
	n, _ := id.Int()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[n]
}

// likeliest returns the call that a message on no call's stream most likely belongs to, and how many it could.
func (r *routes) likeliest() (likeliest *call, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		if !c.mayAsk() {
			continue
		}
		if count++; c.likelierThan(likeliest) {
			likeliest = c
		}
	}
	return likeliest, count
}

// receive hands on a backend's request or notification. c is the call on whose stream it came, if any.
func (l *link) receive(c *call, m *wire.Message) {
	if m.IsRequest() {
		l.receiveQuestion(c, m)
		return
	}
	if listen := m.Params.Get("_meta").Get(wire.MetaSubscription); c == nil && listen.Exists() {
		c = l.routes.call(listen)
	}
	if c != nil && c.Method == wire.Listen {
		c.Peer.Notify(m.Method, wire.WithoutMeta(m.Params, wire.MetaSubscription))
		return
	}
	switch m.Method {
	case wire.Progress:
		if token := m.Params.Get("progressToken"); c == nil || !wire.SameID(token, c.out.ID) {
			c = l.routes.call(token)
		}
		if c != nil && c.token.IsSet() {
			c.Peer.Notify(m.Method, m.Params.Set("progressToken", c.token))
		}
	case wire.Log, wire.ElicitationComplete:
		if c == nil && l.client.Shared {
			return
		}
		l.peerOf(l.attribute(c)).Notify(m.Method, m.Params)
	case wire.Cancelled:
		l.routes.withdraw(c, m.Params.Get("requestId"))
	case wire.ResourceUpdated:
		for _, peer := range l.routes.subscribersOf(m.Params.Get("uri").Text()) {
			peer.Notify(m.Method, m.Params)
		}
	case wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged:
		l.client.Peer.Notify(m.Method, m.Params)
	}
}

// attribute finds the call for a message that came on no call's stream. It guesses only among one caller's calls.
func (l *link) attribute(c *call) *call {
	if c == nil {
		if likeliest, count := l.routes.likeliest(); count == 1 || !l.client.Shared {
			return likeliest
		}
	}
	return c
}

func (l *link) peerOf(c *call) Peer {
	if c == nil {
		return l.client.Peer
	}
	return c.Peer
}

func (l *link) receiveQuestion(c *call, m *wire.Message) {
	parent := l.life
	if c != nil {
		c.asked.Store(true)
		parent = context.Background() // a stateless session may close under its calls
	}
	ctx, cancel := context.WithCancel(parent)
	q := &question{id: m.ID.Clone(), on: c, cancel: cancel}
	before := l.routes.admit(q)
	if before >= 2*maxQuestions {
		cancel()
		return
	}
	asker, method, params := l.attribute(c), m.Method, m.Params.Clone()
	asker.countOpen(+1)
	go func() {
		defer l.routes.forget(q)
		defer asker.countOpen(-1)
		select {
		case <-l.opened:
		case <-ctx.Done():
			return
		}
		answer := wire.Message{Error: errTooManyQuestions.JSON()}
		if before < maxQuestions {
			answer = l.answer(ctx, asker, c == nil, method, params)
		}
		if answer.ID = q.id; ctx.Err() == nil {
			l.errand(c, answer)
		}
	}()
}

var errTooManyQuestions = wire.Errorf(wire.CodeInternal, "The client has %d requests to answer already.", maxQuestions)

// countOpen does nothing if c is nil.
func (c *call) countOpen(change int32) {
	if c != nil {
		c.open.Add(change)
	}
}

func (l *link) answer(ctx context.Context, asker *call, guessed bool, method string, params rawjson.Value) wire.Message {
	if method == wire.Ping {
		return wire.Message{Result: rawjson.Object()}
	}
	result, err := l.peerOf(asker).Ask(ctx, method, params)
	for guessed && !l.client.Shared && errors.Is(err, ErrCallOver) && asker != nil { // so it was another call's
		asker = l.attribute(nil)
		result, err = l.peerOf(asker).Ask(ctx, method, params)
	}
	if err == nil {
		return wire.Message{Result: result}
	}
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok {
		refusal = wire.Errorf(wire.CodeInternal, "The client did not answer: %v.", err)
	}
	return wire.Message{Error: refusal.JSON()}
}

// admit returns how many questions were open beside q, and keeps q unless that is too many even to refuse.
func (r *routes) admit(q *question) (before int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if before = len(r.questions[q.on]); before >= 2*maxQuestions {
		return before
	}
	if r.questions == nil {
		r.questions = make(map[*call][]*question)
	}
	r.questions[q.on] = append(r.questions[q.on], q)
	return before
}

func (r *routes) forget(q *question) {
	q.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.questions[q.on] = slices.DeleteFunc(r.questions[q.on], func(other *question) bool { return other == q }); len(r.questions[q.on]) == 0 {
		delete(r.questions, q.on)
	}
}

// withdraw cancels a question. A stateless backend reuses ids across calls, so the notice counts only for its own call.
func (r *routes) withdraw(c *call, id rawjson.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for on, questions := range r.questions {
		for _, q := range questions {
			if (on == c || r.calls != nil) && wire.SameID(q.id, id) {
				q.cancel()
			}
		}
	}
}

func (r *routes) subscribe(req *Request, uri string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.subscribers == nil {
		r.subscribers = make(map[*Request]string)
	}
	r.subscribers[req] = uri
}

// unsubscribe removes a subscriber, and reports whether it was the last of its URI.
func (r *routes) unsubscribe(req *Request) (last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	uri := r.subscribers[req]
	delete(r.subscribers, req)
	for _, other := range r.subscribers {
		if other == uri {
			return false
		}
	}
	return true
}

// subscribersOf also counts a subscription to a parent of the resource, as the specification allows.
func (r *routes) subscribersOf(uri string) []Peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	var peers []Peer
	for req, subscribed := range r.subscribers {
		if uri == subscribed || strings.HasPrefix(uri, strings.TrimSuffix(subscribed, "/")+"/") {
			peers = append(peers, req.Peer)
		}
	}
	return peers
}
