package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/handover"
	"github.com/mcpgateway/mcp-gateway/gateway/wire"
	"github.com/mcpgateway/mcp-gateway/policy"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// An endpoint is what a path serves.
type endpoint struct {
	scope  catalog.Scope
	search bool // only the two tools that find and call the others
	oldSSE bool // the HTTP+SSE transport
}

func endpointAt(path string) (endpoint, bool) {
	switch path = strings.TrimSuffix(path, "/"); path {
	case "/mcp":
		return endpoint{}, true
	case "/mcp/search":
		return endpoint{search: true}, true
	case "/sse", messagePath:
		return endpoint{oldSSE: true}, true
	}
	if name, ok := strings.CutPrefix(path, "/mcp/servers/"); ok && name != "" {
		return endpoint{scope: catalog.Scope{Server: name}}, true
	}
	name, ok := strings.CutPrefix(path, "/mcp/groups/")
	return endpoint{scope: catalog.Scope{Group: name}}, ok && name != ""
}

// A visit is one HTTP request of an authenticated caller. It may hold several messages.
type visit struct {
	*Gateway
	state    *state
	endpoint endpoint
	http     *http.Request
	began    time.Time
	identity *auth.Identity
	// viewer has no Access if the tenant is not in the policy.
	viewer catalog.Viewer
	out    response
	tab    tab
	hop    *handover.Hop // nil unless another replica has handed the request over
}

// ServeHTTP serves the MCP endpoints, and the metadata that tells clients where to sign in.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := &visit{Gateway: g, state: g.state.Load(), http: r, began: time.Now()}
	v.out.init(w, r)
	if r.ContentLength != 0 {
		v.out.expectBody(v.began, 0)
	}
	if !v.arrive() {
		return
	}
	if path, ok := strings.CutPrefix(r.URL.Path, auth.MetadataPath); ok {
		v.serveMetadata(path)
		return
	}
	var known bool
	if v.endpoint, known = endpointAt(r.URL.Path); !known {
		v.reject(http.StatusNotFound, "Nothing is served here. The MCP endpoint is /mcp.")
		return
	}
	if v.checkOrigin() && v.authenticate() {
		v.route()
	}
}

// arrive reports whether the request is one to serve, rather than one replica's word to another.
func (v *visit) arrive() (goOn bool) {
	if v.isDraining() {
		v.out.w.Header().Set("Connection", "close") // so that no request can cross the closing of an idle connection
	}
	if v.router == nil {
		v.awaitFleet()
		return true
	}
	if v.hop, goOn = v.router.Receive(v.out.w, v.http); goOn {
		v.awaitFleet()
	}
	return goOn
}

// awaitFleet holds a request until a gateway that has just started knows its servers: many clients list only once,
// and a plain balancer does not ask whether it is ready. A lone gateway gives a slow server only a moment.
func (v *visit) awaitFleet() {
	if v.state.fleet.Ready {
		return
	}
	var moment <-chan time.Time
	for ; !v.state.fleet.Ready; v.state = v.Gateway.state.Load() {
		if moment == nil && v.router == nil && !v.state.fleet.Began.IsZero() {
			moment = time.After(time.Until(v.state.fleet.Began.Add(500 * time.Millisecond)))
		}
		select {
		case <-v.state.replaced:
		case <-moment:
			return
		case <-v.http.Context().Done():
			return
		}
	}
}

func (v *visit) route() {
	v.tab.budget, v.tab.limit, v.tab.tenant = &v.buffered, v.state.MaxBuffered, v.tenant()
	defer v.tab.settle()
	switch method := v.http.Method; {
	case method == http.MethodPost && !v.takeTurn():
		v.turnBack()
	case method == http.MethodPost:
		v.post()
	case v.viewer.Access == nil:
		v.out.reply(http.StatusForbidden, errForbidden.message(noID, ""))
	case method == http.MethodGet && !v.out.acceptsStream:
		v.reject(http.StatusNotAcceptable, "GET opens an event stream, so Accept must allow text/event-stream.")
	case method == http.MethodGet && v.endpoint.oldSSE:
		v.asStream(v.openOldStream)
	case method == http.MethodGet && v.sessionID() != "":
		v.asStream(func() {
			if !v.handOver(nil, rawjson.Value{}) {
				v.openStream()
			}
		})
	case method == http.MethodDelete && v.sessionID() != "":
		if !v.handOver(nil, rawjson.Value{}) {
			v.endSession()
		}
	default:
		v.out.w.Header().Set("Allow", http.MethodPost)
		v.reject(http.StatusMethodNotAllowed, "Send MCP messages with POST. GET and DELETE need an Mcp-Session-Id.")
	}
}

// asStream serves a request that keeps its connection for as long as the client likes, if the tenant may have one more.
func (v *visit) asStream(serve func()) {
	if !v.streams.take(1, int64(v.state.MaxConnections), v.tenant()) {
		v.turnBack()
		return
	}
	defer v.streams.give(1, v.tenant())
	if socketOf(v.http) != nil {
		v.out.setHeader("Connection", "close") // as a bare stream cannot give it back
		defer func() {
			if v.out.endBare() {
				v.connections.Add(-1)
			}
		}()
	}
	serve()
}

// turnBack refuses a request for which there is no room, before its message is known.
func (v *visit) turnBack() {
	v.out.setHeader("Retry-After", "1")
	v.out.reply(http.StatusServiceUnavailable, errFull.message(noID, ""))
}

// reject answers a request that is wrong as HTTP.
func (v *visit) reject(status int, format string, args ...any) {
	v.out.reply(status, &wire.Message{ID: noID, Error: wire.Errorf(wire.CodeInvalidRequest, format, args...).JSON()})
}

func (v *visit) header(name string) string {
	if values := v.http.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (v *visit) authenticate() bool {
	identity, err := v.state.auth.Authenticate(v.http)
	if err == nil {
		v.identity = identity
		v.viewer, err = v.state.viewerOf(identity, v.endpoint)
	}
	if err == nil || errors.Is(err, policy.ErrUnknownTenant) {
		return true
	}
	reason, detail := string(auth.ReasonOf(err)), err.Error()
	if reason == "" {
		reason, detail = "blocked", "blocked: "+identity.Tenant+"/"+identity.Subject
	}
	v.audit.AuthFailure(v.source(), reason)
	v.metrics.authFailure(reason)
	v.log.Debug("authentication failed", "source", v.source(), "reason", detail)
	v.out.w.Header().Set("WWW-Authenticate", v.state.auth.Challenge(v.publicURL(v.http.URL.EscapedPath()), err))
	v.out.w.Header().Set("Connection", "close") // a stranger does not get to keep one
	v.out.reply(http.StatusUnauthorized, unauthenticated(auth.ReasonOf(err)).message(noID, ""))
	return false
}

func (s *state) viewerOf(identity *auth.Identity, e endpoint) (catalog.Viewer, error) {
	access, err := s.policy.Access(&identity.Caller)
	if err != nil {
		access = nil
	}
	return catalog.Viewer{Caller: identity.CallerID, Scope: e.scope, Policy: s.policy, Access: access}, err
}

// recheck judges the visit's credential by a later state, for what outlasts the request that began it.
func (v *visit) recheck(s *state) (catalog.Viewer, error) {
	identity, err := s.auth.Authenticate(v.http.WithContext(context.WithoutCancel(v.http.Context())))
	if err != nil {
		return catalog.Viewer{}, err
	}
	return s.viewerOf(identity, v.endpoint)
}

// catchUp moves the visit on to the state that is in force now, and reports whether the caller is still let in.
// A token that has merely run out since the visit began still counts.
func (v *visit) catchUp() bool {
	now := v.Gateway.state.Load()
	viewer, err := v.recheck(now)
	if auth.ReasonOf(err) == auth.Expired {
		viewer, err = now.viewerOf(v.identity, v.endpoint)
	}
	if err == nil {
		v.state, v.viewer = now, viewer
	}
	return err == nil
}

// exists reports whether the endpoint names something that this caller can see. A hidden server looks like none.
func (v *visit) exists() bool {
	switch scope := v.endpoint.scope; {
	case scope.Group != "":
		return v.state.policy.HasGroup(scope.Group)
	case scope.Server != "":
		return v.viewer.Access.Reaches(scope.Server) && v.state.fleet.Catalog.Server(scope.Server) != nil
	}
	return true
}
