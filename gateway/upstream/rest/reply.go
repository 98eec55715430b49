package rest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/mcpgateway/mcp-gateway/rawjson"
)

var (
	contentKey    = rawjson.String("content")
	structuredKey = rawjson.String("structuredContent")
	wrapperKey    = rawjson.String("result")
)

// textContent returns a content list of one text, and room behind it.
func textContent(text []byte, room int) (content rawjson.Member, rest []byte) {
	const start, end = `[{"type":"text","text":`, `}]`
	out := append(make([]byte, 0, len(start)+len(text)+bytes.Count(text, []byte(`"`))+len(`""`+end)+room+16), start...)
	out, _ = jsontext.AppendQuote(out, text) // invalid UTF-8 is replaced
	out = append(out, end...)
	return rawjson.Member{Key: contentKey, Value: rawjson.Raw(out[:len(out):len(out)])}, out[len(out):]
}

func textResult(text string) rawjson.Value {
	content, _ := textContent([]byte(text), 0)
	return rawjson.Object(content)
}

func errorResult(text string) rawjson.Value {
	return textResult(text).Set("isError", rawjson.Bool(true))
}

func statusLine(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// success makes the result of a 2xx reply. It keeps nothing of body.
func (o *Operation) success(response *http.Response, body []byte) rawjson.Value {
	contentType := response.Header.Get("Content-Type")
	text, isText := asText(body, contentType)
	switch {
	case !isText:
		return binaryResult(body, contentType)
	case o.Success != nil:
		worded, err := o.Success(text, response.StatusCode, response.Header)
		if err != nil {
			return errorResult(fmt.Sprintf("The call ran, and the service answered %s, but the answer cannot be shown: %v.", statusLine(response.StatusCode), err))
		}
		return textResult(worded)
	case len(text) == 0:
		return textResult(cmp.Or(o.Empty, statusLine(response.StatusCode)))
	}
	return structuredResult(text, contentType)
}

// structuredResult has JSON both as text and as a value. Most clients take only an object for that, so anything else is wrapped.
func structuredResult(text []byte, contentType string) rawjson.Value {
	value, err := rawjson.Scan(text, rawjson.Options{})
	if err != nil || value.Kind() != '{' && value.Kind() != '[' && !strings.Contains(contentType, "json") {
		content, _ := textContent(text, 0)
		return rawjson.Object(content)
	}
	content, rest := textContent(text, value.Size())
	if value = rawjson.Raw(value.Append(rest)); value.Kind() != '{' {
		value = rawjson.Object(rawjson.Member{Key: wrapperKey, Value: value})
	}
	return rawjson.Object(content, rawjson.Member{Key: structuredKey, Value: value})
}

// failure words any other reply. A template that fails must not cost the service's own words.
func (o *Operation) failure(response *http.Response, body []byte) string {
	text, isText := asText(body, response.Header.Get("Content-Type"))
	if !isText {
		text = bytes.ToValidUTF8(body[:min(len(body), 2048)], []byte("\uFFFD"))
	}
	if o.Failure != nil {
		if worded, err := o.Failure(text, response.StatusCode, response.Header); err == nil && worded != "" {
			text = []byte(worded)
		}
	}
	return strings.TrimSpace(statusLine(response.StatusCode) + "\n" + string(text))
}

// asText returns a body in UTF-8, unless it is not text.
func asText(body []byte, contentType string) (_ []byte, isText bool) {
	isUsual := contentType == "application/json" || strings.EqualFold(contentType, "application/json; charset=utf-8")
	if !isUsual && len(body) > 0 {
		kind, params, _ := mime.ParseMediaType(contentType)
		if strings.HasPrefix(kind, "image/") || strings.HasPrefix(kind, "audio/") {
			return nil, false
		}
		// Servlets say ISO-8859-1 of whatever names no charset, so what is valid UTF-8 is taken for that.
		name := strings.ToLower(params["charset"])
		if encoding, err := htmlindex.Get(name); err == nil && (!utf8.Valid(body) || strings.HasPrefix(name, "utf-16")) {
			body, _ = encoding.NewDecoder().Bytes(body) // what it cannot read is replaced
		}
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), utf8.Valid(body) && bytes.IndexByte(body, 0) < 0
}

func binaryResult(body []byte, contentType string) rawjson.Value {
	kind, _, err := mime.ParseMediaType(contentType)
	if err != nil {
		kind = "application/octet-stream"
	}
	data := rawjson.Raw(append(base64.StdEncoding.AppendEncode([]byte{'"'}, body), '"'))
	content := rawjson.Object().Set("mimeType", rawjson.String(kind))
	if family, _, _ := strings.Cut(kind, "/"); family == "image" || family == "audio" {
		content = content.Set("type", rawjson.String(family)).Set("data", data)
	} else {
		resource := content.Set("uri", rawjson.String("rest:response")).Set("blob", data)
		content = rawjson.Object().Set("type", rawjson.String("resource")).Set("resource", resource)
	}
	return rawjson.Object().Set("content", rawjson.Array(content))
}
