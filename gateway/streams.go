package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/wire"
)

// stand keeps a stream open until the gateway drains, the caller's token or access ends, or ctx does, which end brings about.
// It calls changed with the notice for each list that no longer is what the caller has seen.
func (v *visit) stand(ctx context.Context, end func(), seen catalog.View, changed func(notice string)) {
	ticker := time.NewTicker(keepAliveEvery)
	defer ticker.Stop()
	if !v.identity.Expiry.IsZero() {
		defer time.AfterFunc(time.Until(v.identity.Expiry), end).Stop()
	}
	v.out.goBare(end)
	for {
		s := v.Gateway.state.Load()
		viewer, err := v.recheck(s)
		if err != nil {
			return
		}
		if v.state, v.viewer = nil, (catalog.Viewer{}); !v.endpoint.search { // an idle stream must not keep an old catalog alive
			seen = announce(seen, *s.fleet.Catalog.View(&viewer), changed)
		}
		select {
		case <-s.replaced:
		case <-ticker.C:
			if !v.out.sendText(keepAliveText) {
				return
			}
		case <-v.serving.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

func announce(seen, now catalog.View, changed func(notice string)) catalog.View {
	last := ""
	for list, about := range catalog.Lists {
		if seen[list] != now[list] && about.Notice != last {
			last = about.Notice
			changed(last)
		}
	}
	return now
}

// standFor keeps the visit's response open as a member's standing stream, which begins with the text given.
func (v *visit) standFor(m *member, opening string) {
	ctx, end := context.WithCancel(v.http.Context())
	defer end()
	defer context.AfterFunc(m.life, end)()
	seen := m.hold(&v.out, end)
	defer m.letGo(&v.out)
	// A list that changed between its reading and now is announced at once.
	for list, digest := range v.state.fleet.Catalog.View(&v.viewer) {
		if seen[list] == (catalog.Digest{}) {
			seen[list] = digest
		}
	}
	if v.out.sendText(opening) {
		v.stand(ctx, end, seen, func(notice string) { v.out.send(&wire.Message{Method: notice}) })
	}
}

// inSession runs do for the caller's member of the request's session, or says that there is none.
func (v *visit) inSession(do func(*member)) {
	m := v.sessions.join(v.sessionID(), v.identity.CallerID)
	if m == nil {
		v.reject(http.StatusNotFound, "%s", errNoSession.sentence)
		return
	}
	defer v.sessions.leave(m)
	do(m)
}

func (v *visit) openStream() {
	v.inSession(func(m *member) {
		defer v.out.reply(http.StatusOK, nil)
		v.standFor(m, keepAliveText)
	})
}

func (v *visit) endSession() {
	v.inSession(func(m *member) {
		v.noteEnd(m)
		v.sessions.end(m)
		v.out.w.WriteHeader(http.StatusNoContent)
	})
}
