package rest

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// A target is a path and query in the making.
type target struct {
	text     strings.Builder
	inQuery  bool
	values   []int // where in the path each caller's value begins
	hasSlash bool  // in one of them
}

// target returns the escaped path, and the query that the definition spells out.
func (o *Operation) target(args rawjson.Value, known []string) (path, query string, err error) {
	pieces, err := o.Target(args)
	if err != nil {
		return "", "", err
	}
	var t target
	for _, piece := range pieces {
		switch piece.Origin {
		case Caller:
			t.addValue(escapeURL(piece.Text))
		case CallerInURL:
			t.addValue(piece.Text)
		default:
			text, _, isLast := strings.Cut(piece.Text, "#")
			if t.expand(text, o.Params, args); isLast {
				return t.finish(known)
			}
		}
	}
	return t.finish(known)
}

// expand adds the author's text, with the value of each path parameter that it names.
func (t *target) expand(text string, params []Param, args rawjson.Value) {
	for {
		before, after, _ := strings.Cut(text, "{")
		name, rest, closed := strings.Cut(after, "}")
		if !closed {
			t.addOwn(text)
			return
		}
		i := slices.IndexFunc(params, func(p Param) bool { return p.In == InPath && p.Name == name })
		if i < 0 {
			t.addOwn(before + "{")
			text = after
			continue
		}
		t.addOwn(before)
		value := ""
		if arg := args.Get(params[i].Arg); arg.IsSet() {
			value = params[i].text(arg, escapeURL)
		}
		t.addValue(value)
		text = rest
	}
}

func (t *target) addOwn(text string) {
	t.inQuery = t.inQuery || strings.Contains(text, "?")
	t.text.WriteString(escapeAuthors(text))
}

func (t *target) addValue(escaped string) {
	if !t.inQuery {
		t.values, t.hasSlash = append(t.values, t.text.Len()), t.hasSlash || strings.Contains(escaped, "%2F")
	}
	t.text.WriteString(escaped)
}

func (t *target) finish(known []string) (path, query string, err error) {
	path, query, _ = strings.Cut(t.text.String(), "?")
	start := pathStart(path)
	for _, at := range t.values {
		if at < start {
			continue // in the host, which is dropped
		}
		segment, _, _ := strings.Cut(path[strings.LastIndexByte(path[:at], '/')+1:], "/")
		if err := checkSegment(segment); err != nil {
			return "", "", err
		}
	}
	if path = path[start:]; !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	if t.hasSlash && leadsElsewhere(path, known) {
		return "", "", errors.New("an argument in the path has a / that would lead to another operation")
	}
	return path, query, nil
}

// pathStart returns the length of a URL's scheme and host.
func pathStart(text string) int {
	scheme, rest, found := strings.Cut(text, "//")
	if !found || scheme != "" && (!strings.HasSuffix(scheme, ":") || strings.Contains(scheme, "/")) {
		return 0
	}
	host, _, _ := strings.Cut(rest, "/")
	return len(scheme) + len("//") + len(host)
}

// checkSegment refuses what escaping cannot make safe. Servers and proxies decode a path before they
// tidy it, some read a backslash as a slash, and Java's drop what follows a semicolon.
func checkSegment(escaped string) error {
	segment, err := url.PathUnescape(escaped)
	if err != nil {
		return fmt.Errorf("the path cannot be written: %w", err)
	}
	if strings.Trim(segment, `/\`) == "" {
		return errors.New("an argument in the path is missing or empty")
	}
	for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
		if part, _, _ = strings.Cut(part, ";"); part == "." || part == ".." {
			return errors.New(`an argument in the path cannot be or hold the step "." or ".."`)
		}
	}
	return nil
}

// leadsElsewhere reports whether a server that decodes %2F before it routes, as Python's do, would find a known path.
func leadsElsewhere(path string, known []string) bool {
	isSlash := func(r rune) bool { return r == '/' }
	sent, decoded := strings.FieldsFunc(path, isSlash), strings.FieldsFunc(strings.ReplaceAll(path, "%2F", "/"), isSlash)
	return len(sent) != len(decoded) && slices.ContainsFunc(known, func(pattern string) bool {
		return slices.EqualFunc(decoded, strings.FieldsFunc(pattern, isSlash), func(segment, want string) bool {
			if open := strings.Index(want, "{"); open >= 0 {
				want = want[:open] + "*" + want[max(open, strings.LastIndex(want, "}"))+1:]
			}
			return match.Match(segment, want)
		})
	})
}
