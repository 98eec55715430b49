package gateway

import (
	"bufio"
	"cmp"
	"net/http"
	"slices"

	"github.com/mcpgateway/mcp-gateway/gateway/wire"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

const maxBatch = 100

// serveBatch splits a batch, and serves its parts in order, each as if it had come alone.
func (v *visit) serveBatch(batch rawjson.Value) {
	version := v.header(wire.HeaderVersion)
	switch {
	case v.viewer.Access == nil:
		v.out.reply(http.StatusForbidden, errForbidden.message(noID, ""))
	case v.sessionID() == "":
		v.serveParts(batch, version, 0)
	default:
		v.inSession(func(m *member) { v.serveParts(batch, cmp.Or(version, m.terms().version), m.terms().abilities) })
	}
}

func (v *visit) serveParts(batch rawjson.Value, version string, abilities wire.Abilities) {
	switch parts := batch.FirstElements(maxBatch + 1); {
	case version > wire.WithBatches:
		v.reject(http.StatusBadRequest, "Protocol versions after %s have no batches. Send each message by itself.", wire.WithBatches)
	case len(parts) == 0 || len(parts) > maxBatch:
		v.reject(http.StatusBadRequest, "A batch must hold from 1 to %d messages.", maxBatch)
	case slices.ContainsFunc(parts, func(part rawjson.Value) bool {
		return part.Get("method").Is(wire.Initialize) || v.isModern(part.Get("params"), "")
	}):
		v.reject(http.StatusBadRequest, "A batch cannot hold initialize, nor a request of %s.", wire.Modern)
	case v.out.acceptsStream && (!v.out.acceptsJSON || abilities&wire.Answers != 0 || slices.ContainsFunc(parts, wantsProgress)):
		for _, part := range parts {
			v.serveMessage(part, relay{&v.out})
		}
		v.out.reply(http.StatusAccepted, nil)
	default:
		array := &arrayOutlet{response: &v.out}
		for _, part := range parts {
			v.serveMessage(part, array)
		}
		array.close()
	}
}

func wantsProgress(message rawjson.Value) bool {
	return message.Get("params").Get("_meta").Get("progressToken").IsSet()
}

// An arrayOutlet writes replies as the elements of one JSON array, each as it comes, so that none is held in memory.
type arrayOutlet struct {
	response *response
	begun    bool
}

func (a *arrayOutlet) send(*wire.Message) bool { return false }
func (a *arrayOutlet) setHeader(_, _ string)   {}
func (a *arrayOutlet) keepAlive()              {}

func (a *arrayOutlet) reply(_ int, m *wire.Message) {
	if m == nil {
		return
	}
	before, element := ",", m.JSON()
	if !a.begun {
		before, a.begun = "[", true
		a.response.setHeader("Content-Type", "application/json")
	}
	a.write(before, element)
}

func (a *arrayOutlet) close() {
	if a.begun {
		a.write("]", rawjson.Value{})
	} else {
		a.response.reply(http.StatusAccepted, nil)
	}
}

func (a *arrayOutlet) write(punctuation string, element rawjson.Value) {
	r := a.response
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushLocked(element.Size(), func(w *bufio.Writer) {
		_, _ = w.WriteString(punctuation)
		wire.WriteJSON(w, element)
	})
}
