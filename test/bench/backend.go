//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/wire"
)

// The backend is a fake, because a real SDK's server would take the core from the load generator.
// It serves /legacy, /modern and /list as MCP, and /rest as a plain service.

const (
	textSchema    = `{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`
	recordsSchema = `{"type":"object","properties":{"records":{"type":"array"}},"required":["records"]}`
	echoTools     = `{"name":"echo","inputSchema":` + textSchema + `},{"name":"store","inputSchema":` + recordsSchema + `}`
)

var manyTools = func() string {
	tools := make([]string, 1000)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool_%d","description":"Looks up record type %d by its key, and returns the fields that the caller may read.",`+
			`"inputSchema":{"type":"object","properties":{"key":{"type":"string","description":"The record's key"},"limit":{"type":"integer"}},"required":["key"]}}`, i, i)
	}
	return strings.Join(tools, ",")
}()

func between(text []byte, start, stops string) []byte {
	_, rest, _ := bytes.Cut(text, []byte(start))
	return rest[:max(bytes.IndexAny(rest, stops), 0)]
}

func serveBackend(w http.ResponseWriter, r *http.Request) {
	body, err := wire.ReadAll(r.Body, r.ContentLength, 1<<30)
	if err != nil || r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	defer body.Release()
	out := wire.NewBuffer(len(body.Bytes) + 1024)
	defer out.Release()
	head := body.Bytes[:min(len(body.Bytes), 200)]
	switch id := between(head, `"id":`, ",}"); {
	case strings.HasPrefix(r.URL.Path, "/rest"):
		out.Bytes = append(out.Bytes, body.Bytes...)
	case len(id) == 0:
		w.WriteHeader(http.StatusAccepted)
		return
	default:
		out.Bytes = append(append(out.Bytes, `{"jsonrpc":"2.0","id":`...), id...)
		out.Bytes = append(appendAnswer(out.Bytes, w, r.URL.Path, string(between(head, `"method":"`, `"`)), body.Bytes), '}')
	}
	w.Header()["Content-Type"], w.Header()["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(len(out.Bytes))}
	_, _ = w.Write(out.Bytes)
}

func appendAnswer(out []byte, w http.ResponseWriter, path, method string, request []byte) []byte {
	result := `,"result":{`
	if path == "/modern" {
		result += `"resultType":"complete",`
	}
	switch {
	case method == wire.CallTool:
		return appendEcho(append(out, result...), request)
	case method == wire.Discover && path == "/modern":
		return append(out, result+`"supportedVersions":["`+wire.Modern+`"],"capabilities":{"tools":{}}}`...)
	case method == wire.Initialize:
		w.Header().Set(wire.HeaderSession, "bench")
		return append(out, result+`"protocolVersion":"`+wire.NewestLegacy+`","capabilities":{"tools":{}}}`...)
	case method == wire.ListTools && path == "/list":
		return append(append(append(out, result+`"tools":[`...), manyTools...), "]}"...)
	case method == wire.ListTools:
		return append(out, result+`"tools":[`+echoTools+`]}`...)
	}
	return append(out, `,"error":{"code":-32601,"message":"no such method"}`...)
}

// appendEcho gives back the one argument, whose end the load marks.
func appendEcho(out, request []byte) []byte {
	_, arguments, _ := bytes.Cut(request, []byte(`"arguments":`))
	end := bytes.LastIndex(arguments, []byte(endMark)) + len(endMark)
	if text, ok := bytes.CutPrefix(arguments[:end], []byte(`{"text":`)); ok {
		return append(append(append(out, `"content":[{"type":"text","text":`...), text...), `"}]}`...)
	}
	return append(append(append(out, `"content":[],"structuredContent":`...), arguments[:end]...), `"]}}`...)
}
