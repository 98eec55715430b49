package gateway

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/upstream"
	"github.com/mcpgateway/mcp-gateway/gateway/wire"
	"github.com/mcpgateway/mcp-gateway/internal/build"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// A request is one message from a client.
type request struct {
	*visit
	wire.Message
	out outlet
	era era

	// The era fills these in, from the client's session or from the message.
	ctx        context.Context         // ends if the client is known to have given up
	cancel     context.CancelCauseFunc // set if ctx is the request's own
	member     *member                 // nil without a session
	abilities  wire.Abilities
	level      wire.Level
	clientName string

	// outlived is set if something still views the body after the reply.
	outlived bool
}

// An era translates between one generation of the protocol and the pipeline, which knows none.
type era interface {
	// enter checks what the era demands of every message, and fills in the request.
	enter(r *request) *refusal
	// serveOwn serves a message that only this era has, and reports whether r is one.
	serveOwn(r *request) bool
	// admit checks what the era demands of a call, once its item is known.
	admit(c *call) *refusal
	// confirm puts a question of the gateway's to the caller's user. It returns an absent value if the answer will come with another request.
	confirm(c *call, question rawjson.Value) (rawjson.Value, error)
	// converse forwards the call, and carries the backend's questions to the client.
	converse(c *call) (*upstream.Reply, error)
	// wants reports whether a client that asked for a log level, or for none, is to get a notification.
	wants(level wire.Level, method string, params rawjson.Value) bool
	// form is how items are listed.
	form() catalog.Form
	// result and failure put a reply into the era's terms.
	result(r *request, reply *upstream.Reply) rawjson.Value
	failure(rpcError rawjson.Value) (status int, _ rawjson.Value)
}

var (
	noID       = rawjson.Literal("null")
	serverInfo = rawjson.Object().Set("name", rawjson.String("mcp-gateway")).Set("version", rawjson.String(build.Version())).Clone()
)

func (v *visit) newRequest(m wire.Message, out outlet) *request {
	r := &request{visit: v, Message: m, out: out, ctx: v.http.Context(), era: legacy{}}
	if !v.endpoint.oldSSE && v.isModern(m.Params, m.Method) {
		r.era = modern{}
	}
	return r
}

func (r *request) serve() {
	refused := r.era.enter(r)
	if r.member != nil {
		defer r.sessions.leave(r.member)
		defer r.member.untrack(r)
	} else if refused == nil && !r.exists() {
		if refused = errNoEndpoint; r.state.fleet.Catalog.Server(r.endpoint.scope.Server) != nil {
			refused = errHiddenEndpoint
		}
	}
	switch op := operations[r.Method]; {
	case refused != nil:
		r.turnAway(refused)
	case r.era.serveOwn(r):
	case !r.IsRequest() && op != nil:
		r.turnAway(invalid(http.StatusBadRequest, wire.Errorf(wire.CodeInvalidRequest, "%s needs an id.", r.Method)))
	case !r.IsRequest():
		r.out.reply(http.StatusAccepted, nil)
	case r.endpoint.search && r.Method == wire.CallTool:
		r.callSearch()
	case op != nil:
		r.call(op)
	default:
		r.list()
	}
}

func (r *request) list() {
	for list, about := range catalog.Lists {
		if about.Method != r.Method {
			continue
		}
		if cursor := r.Params.Get("cursor"); cursor.IsSet() && !cursor.Is("") {
			r.fail(wire.Errorf(wire.CodeInvalidParams, "The cursor is not one of the gateway's: it gives each list in one page.").JSON())
			return
		}
		r.succeed(rawjson.Object().Set(about.Key, r.page(catalog.List(list))))
		return
	}
	r.fail(wire.Errorf(wire.CodeMethodNotFound, "The method %q is not known.", wire.Excerpt(r.Method, 100)).JSON())
}

func (r *request) page(list catalog.List) rawjson.Value {
	if r.endpoint.search {
		return searchPage(list)
	}
	form := r.era.form()
	form.Merged = r.viewer.Scope.Merged()
	if r.member != nil {
		r.member.saw(list, r.state.fleet.Catalog.View(&r.viewer))
	}
	return r.state.fleet.Catalog.Page(&r.viewer, list, form)
}

// introduce adds to a result what the endpoint can do. A merged one offers all that it carries, since servers come and go.
func (r *request) introduce(result rawjson.Value) rawjson.Value {
	features := wire.Features{Tools: true, Prompts: true, Resources: true, Subscribe: true, Completions: true, Logging: true}
	var instructions string
	if r.endpoint.search {
		features, instructions = wire.Features{Tools: true, Logging: true}, searchInstructions
	} else if server := r.state.fleet.Catalog.Server(r.viewer.Scope.Server); server != nil {
		if listing := server.ListingFor(&r.viewer); listing != nil {
			features, instructions = listing.Features, listing.Instructions
		}
	}
	features.Announces = !r.endpoint.search
	if result = result.Set("capabilities", features.JSON()); instructions != "" {
		result = result.Set("instructions", rawjson.String(instructions))
	}
	return result
}

func (r *request) succeed(result rawjson.Value) { r.answer(&upstream.Reply{Result: result}) }
func (r *request) fail(rpcError rawjson.Value)  { r.answer(&upstream.Reply{Error: rpcError}) }

func (r *request) answer(reply *upstream.Reply) {
	status, m := http.StatusOK, wire.Message{ID: r.ID}
	if reply.Error.Exists() {
		status, m.Error = r.era.failure(reply.Error)
	} else {
		m.Result = r.era.result(r, reply)
	}
	r.reply(status, &m)
}

func (r *request) reply(status int, m *wire.Message) {
	if r.debugging() {
		r.debug("replied", m.JSON(), r.Params)
	}
	r.out.reply(status, m)
}

// notify sends the client a message about this request, on the request's own stream if it can.
func (r *request) notify(m *wire.Message) bool {
	if r.debugging() {
		r.debug("sent", m.JSON(), r.Params)
	}
	return r.out.send(m) || r.member != nil && r.member.send(m)
}

func (g *Gateway) debugging() bool { return g.log.Enabled(context.Background(), slog.LevelDebug) }

// debug logs a message. params are those of the request that it is about, whose hidden arguments it may repeat.
func (v *visit) debug(what string, message, params rawjson.Value) {
	if v.debugging() {
		v.log.Debug(what, "tenant", v.identity.Tenant, "subject", v.identity.Subject, "message", v.audit.Masker().MessageText(message, params))
	}
}
