// Package yamlfile reads YAML that people wrote into structs, strictly, and
// reports every problem with its file, line and fix.
//
// Fields are named by `yaml:"name"`, `yaml:",inline"` and `yaml:"-"`. A string
// tagged `path:"true"` is resolved against [Options.Dir], an integer tagged
// `unit:"bytes"` takes "16MiB", and a time.Duration takes "10s" or "30d".
//
// The target's type decides how a scalar is read, so 007, 1.10 and no stay as
// typed in a string. In an `any`, numbers are json.Number.
//
// A key with no value is never the same as an absent key: it gives an empty
// list, map or struct that is not nil, and is an error where a scalar belongs.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Options adjust Decode. The zero value reads a file as it stands.
type Options struct {
	// Dir is the folder in which relative paths start.
	Dir string
	// Lookup, if set, gives the text for each ${REFERENCE} in a value. It runs
	// after parsing, so its result cannot change the file's structure. "$${"
	// stands for a literal "${".
	Lookup func(reference string) (string, error)
}

// A File remembers where each setting was written.
type File struct {
	name   string
	lines  map[string]int
	failed map[string]bool // paths that Decode has reported
	named  map[string]string
}

// Decode reads text into the struct that into points to, leaving the fields
// that text does not mention. The error joins a [Problem] for everything wrong.
// The File is never nil, so a caller can go on to validate what was read:
//
//	f, err := yamlfile.Decode(name, text, &v, yamlfile.Options{})
//	err = f.Locate(errors.Join(err, v.Validate()))
func Decode(name string, text []byte, into any, opts Options) (*File, error) {
	f := &File{name: name, lines: map[string]int{}, failed: map[string]bool{}, named: map[string]string{}}
	d := newDecoder(f, opts, len(text))
	if root := d.parse(text); root != nil {
		d.decode(root, reflect.ValueOf(into).Elem(), "", "")
	}
	return f, Join(d.problems)
}

// Line returns the line of the key or list item at path. If it is not in the
// file, the nearest one above it answers, and failing that the result is 0.
func (f *File) Line(path string) int {
	for ; path != ""; path = parent(path) {
		if line, ok := f.lines[path]; ok {
			return line
		}
	}
	return 0
}

// Has reports whether the file has a key or list item at path.
func (f *File) Has(path string) bool {
	_, ok := f.lines[path]
	return ok
}

// Named returns the files and folders that the fields tagged `path:"true"` name, by key path.
func (f *File) Named() map[string]string { return f.named }

// Locate gives each problem in err its file and line, and sorts them. It drops
// those about a value that Decode could not read, which are only echoes.
func (f *File) Locate(err error) error {
	var located []*Problem
	for _, p := range Problems(err) {
		if p.File == "" {
			if f.unread(p.Path) {
				continue
			}
			p.File, p.Line = f.name, max(f.Line(p.Path), 1)
		}
		located = append(located, p)
	}
	return Join(located)
}

func (f *File) unread(path string) bool {
	for path != "" && !f.failed[path] {
		path = parent(path)
	}
	return f.failed[path]
}

// Text returns a file's content as UTF-8 with LF line ends and no byte-order mark.
func Text(saved []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // it replaces what it cannot read
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

// parse returns the file's one document, or nil if it is empty or unreadable.
func (d *decoder) parse(saved []byte) ast.Node {
	text := Text(saved)
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			d.failAt(i+1, "", "this line is not UTF-8; save the file as UTF-8")
			return nil
		}
	}
	tokens := d.oneDocument(lexer.Tokenize(string(text)))
	if len(tokens) == 0 {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		d.syntaxError(err, lines)
		return nil
	}
	root := file.Docs[0].Body
	if root != nil {
		ast.Walk(d, root)
	}
	return root
}

// oneDocument returns the first document's tokens and reports a second one.
// The parser cannot be asked: it drops all that follows an empty document.
func (d *decoder) oneDocument(all token.Tokens) (body token.Tokens) {
	ended, directiveLine, open := false, 0, 0
	for _, t := range all {
		switch {
		case t.Type == token.DirectiveType && len(body) == 0:
			directiveLine = t.Position.Line
		case t.Type == token.CommentType || t.Position.Line == directiveLine:
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			ended = len(body) > 0
		case ended:
			d.failAt(t.Position.Line, "", "a second document starts here; remove the --- or ... above it")
			return body
		default:
			if open += nesting[t.Type]; open > maxDepth { // the parser's memory grows with the square of the depth
				d.giveUp(t.Position.Line, fmt.Sprintf("brackets are nested more than %d deep", maxDepth))
				return nil
			}
			body = append(body, t)
		}
	}
	return body
}

var nesting = map[token.Type]int{token.SequenceStartType: 1, token.MappingStartType: 1, token.SequenceEndType: -1, token.MappingEndType: -1}

// syntaxError never quotes the file, as the library would: it may hold secrets.
func (d *decoder) syntaxError(err error, lines []string) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		d.failAt(1, "", "not valid YAML: %v", err)
		return
	}
	n := max(1, min(syntax.GetToken().Position.Line, len(lines)))
	d.failAt(n, "", "not valid YAML: %s; %s", quotation.ReplaceAllString(syntax.GetMessage(), ""), syntaxHint(lines[n-1]))
}

var quotation = regexp.MustCompile(`:? ".*"|: .*`)

func syntaxHint(line string) string {
	switch {
	case strings.Contains(line, "\t"):
		return "indent with spaces, not tabs"
	case strings.Contains(line, "${"):
		return `inside [ ] or { }, put quotes around a value that holds ${…}`
	case strings.Contains(line, "*"):
		return "put quotes around a value that starts with *"
	case strings.Contains(line, `\`):
		return "put a value with backslashes in 'single quotes'"
	}
	return "check the indentation, brackets and quotes here and just above"
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }
