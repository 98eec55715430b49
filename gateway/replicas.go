package gateway

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/gateway/handover"
	"github.com/mcpgateway/mcp-gateway/gateway/upstream"
	"github.com/mcpgateway/mcp-gateway/gateway/upstream/httpconn"
	"github.com/mcpgateway/mcp-gateway/gateway/wire"
	"github.com/mcpgateway/mcp-gateway/policy"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// This file is all that differs when there are several replicas: a request whose state is
// elsewhere is handed over whole, before anything is judged, counted or recorded here.

// A passport is what a session's id holds, sealed, so that any replica can find the session or take it over.
type passport struct {
	Born      cluster.ID      `json:"b"`
	Issued    int64           `json:"t"`
	Opener    policy.CallerID `json:"o"`
	Version   string          `json:"v"`
	Abilities wire.Abilities  `json:"a"`
	Client    string          `json:"c"`
}

const (
	passportPurpose = "session"
	// passportLife is how long after its handshake a session can still move to another replica.
	passportLife = 30 * 24 * time.Hour
)

func (g *Gateway) newSessionID(opener policy.CallerID, agreed *terms) string {
	if g.cluster == nil {
		return rand.Text()
	}
	return g.cluster.SealJSON(passportPurpose, passport{g.cluster.Self(), time.Now().Unix(), opener, agreed.version, agreed.abilities, agreed.clientName})
}

func (g *Gateway) passportOf(sessionID string) (p passport, valid bool) {
	valid = g.cluster.OpenJSON(passportPurpose, sessionID, &p) && time.Since(time.Unix(p.Issued, 0)) < passportLife
	return p, valid
}

// self is the part of a question's id, or of a ticket, that says where its answer must come.
func (g *Gateway) self() cluster.ID {
	if g.cluster == nil {
		return 0
	}
	return g.cluster.Self()
}

// handOver reports whether the request has been dealt with by another replica. message is absent for GET and DELETE.
func (v *visit) handOver(body []byte, message rawjson.Value) bool {
	if v.router == nil || v.viewer.Access == nil {
		return false
	}
	for tries := 0; v.hop == nil && tries < 4; tries++ {
		peer, pinned := v.homeOf(message)
		if peer == nil {
			break
		}
		if err := v.forwardTo(peer, pinned, body, message); !errors.Is(err, upstream.ErrNotSent) || v.http.Context().Err() != nil {
			return true
		}
	}
	v.adopt()
	return false
}

// homeOf returns the peer that must serve the request, or nil for this replica. It is pinned if no other could stand in.
func (v *visit) homeOf(message rawjson.Value) (_ *handover.Peer, pinned bool) {
	ctx, session, params := v.http.Context(), v.sessionID(), message.Get("params")
	born := func() cluster.ID {
		p, _ := v.passportOf(session)
		return p.Born
	}
	ticketHome, _, hasTicket := strings.Cut(params.Get("requestState").Text(), ".")
	switch method := message.Get("method"); {
	case v.endpoint.oldSSE:
		return v.router.Peer(ctx, born()), true
	case message.Get("id").Exists() && !method.Exists():
		question, _ := message.Get("id").Int()
		return v.router.Peer(ctx, cluster.ID(question>>32)&cluster.MaxID), true
	case hasTicket:
		return v.router.Peer(ctx, cluster.ParseID(ticketHome)), true
	case session != "" && !method.Is(wire.Initialize) && (v.sessions.has(session) || born() != 0):
		return v.router.Home(ctx, session, born), false
	case v.needsBackendSession(message):
		return v.router.Home(ctx, fmt.Sprintf("%q", v.identity.CallerID), func() cluster.ID { return 0 }), false
	case v.cluster.IsLeaving() && !method.Is(wire.Listen):
		return v.router.Other(ctx, newID()), false
	}
	return nil, false
}

// needsBackendSession reports whether a message from a client with no session may reach a backend that keeps one for its caller.
func (v *visit) needsBackendSession(message rawjson.Value) bool {
	op := operations[message.Get("method").Text()]
	if op == nil || v.endpoint.search {
		return op != nil || message.Kind() == '['
	}
	target := op.target(message.Get("params"))
	item := v.state.fleet.Catalog.Find(&v.viewer, target.list, target.name)
	return item != nil && v.state.fleet.KeepsSessions(item.Listing)
}

// adopt takes over a session that began on another replica, now that its requests come here.
func (v *visit) adopt() {
	id := v.sessionID()
	if id == "" || v.endpoint.oldSSE || v.sessions.has(id) {
		return
	}
	if p, valid := v.passportOf(id); valid && p.Born != v.cluster.Self() {
		v.sessions.adopt(id, p.Opener, &terms{p.Version, p.Abilities, p.Client})
	}
}

func (v *visit) forwardTo(peer *handover.Peer, pinned bool, body []byte, message rawjson.Value) error {
	ctx, cancel := context.WithCancel(v.http.Context())
	defer cancel()
	if v.http.Method == http.MethodGet {
		defer context.AfterFunc(v.serving, cancel)()
	}
	err := peer.Forward(ctx, v.http, body, handover.Hop{Source: v.source(), Pinned: pinned}, v.out.relay)
	if err == nil || errors.Is(err, upstream.ErrNotSent) || ctx.Err() != nil {
		return err
	}
	lost := refuse(outcomeUnknown, "The connection to the replica that served the request was lost, and it may have run.")
	m, _ := wire.FromClient(message)
	if lost.cause = err; !m.IsRequest() {
		lost.status = http.StatusBadGateway
	}
	v.newRequest(m, &v.out).turnAway(lost)
	return err
}

// relay passes on another replica's response. A JSON body is read whole first, and a stream
// event by event, so that if the other replica dies the client can still be told so.
func (r *response) relay(from *httpconn.Response) error {
	var body *wire.Buffer
	if !from.IsStream() {
		var err error
		if body, err = wire.ReadAll(from, from.ContentLength, 1<<31-1); err != nil {
			return err
		}
		defer body.Release()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, values := range from.Header {
		if handover.IsEndToEnd(name) {
			r.w.Header()[name] = values
		}
	}
	if body == nil {
		return r.relayEventsLocked(from)
	}
	r.bodyLocked(from.StatusCode, rawjson.Raw(body.Bytes))
	return nil
}

func (r *response) relayEventsLocked(from io.Reader) error {
	lines := wire.NewLineReader(from, 1<<31-1)
	defer lines.Release()
	for {
		line, err := lines.Next()
		if err == io.EOF {
			r.streamLocked(func(*bufio.Writer) {})
			r.closed = true
			return nil
		} else if err != nil {
			return err
		}
		// Each of our events is one line of data under the same name, and each comment is one line.
		if len(line) == 0 || string(line) == eventLine {
			continue
		}
		if !r.streamLocked(func(w *bufio.Writer) {
			if line[0] != ':' {
				_, _ = w.WriteString(eventLine + "\n")
			}
			_, _ = w.Write(line)
			_, _ = w.WriteString("\n\n")
		}) {
			return context.Canceled
		}
	}
}

const eventLine = "event: message"
