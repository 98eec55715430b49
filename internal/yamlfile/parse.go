package yamlfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// parse returns the file's one document, or nil if it is empty or unreadable.
func (d *decoder) parse(saved []byte) ast.Node {
	lines := strings.Split(string(Text(saved)), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00"+innerColon) {
			d.failAt(i+1, "", "this line is not UTF-8; save the file as UTF-8")
			return nil
		}
	}
	tokens := d.oneDocument(tokenize(lines))
	if len(tokens) == 0 {
		return nil
	}
	root, err := parseInPieces(tokens, pieceSize)
	if err != nil {
		d.syntaxError(err, lines)
		return nil
	}
	if root != nil {
		ast.Walk(d, root)
	}
	return root
}

// innerColon is a Unicode noncharacter that stands in for a colon that is only text.
const innerColon = "\ufdd0"

// tokenize steers the lexer round two valid forms that it gets wrong: a blank
// line with a tab, and the colon in {urls: [host:80]}, which it takes to end a key.
func tokenize(lines []string) token.Tokens {
	var text strings.Builder
	for _, line := range lines {
		if strings.Trim(line, " \t") == "" {
			line = strings.ReplaceAll(line, "\t", "")
		}
		afterQuote := false // as in {"key":1}
		for i := range len(line) {
			if line[i] == ':' && !afterQuote && i+1 < len(line) && !strings.ContainsRune(" \t,[]{}", rune(line[i+1])) {
				text.WriteString(innerColon)
			} else {
				text.WriteByte(line[i])
			}
			afterQuote = line[i] == '"' || line[i] == '\'' || afterQuote && line[i] == ' '
		}
		text.WriteByte('\n')
	}
	tokens := lexer.Tokenize(strings.TrimSuffix(text.String(), "\n"))
	for _, t := range tokens {
		t.Value, t.Origin = strings.ReplaceAll(t.Value, innerColon, ":"), strings.ReplaceAll(t.Origin, innerColon, ":")
	}
	return tokens
}

// oneDocument keeps the first document's tokens, in place, and reports a second one.
// The parser cannot be asked: it drops all that follows an empty document.
func (d *decoder) oneDocument(all token.Tokens) (body token.Tokens) {
	body = all[:0]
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
			open += nesting[t.Type]
			if open > maxDepth { // the parser's memory grows with the square of the depth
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
	d.failAt(n, "", "not valid YAML: %s; %s", quotation.ReplaceAllString(syntax.GetMessage(), ""), syntaxHint(lines[n-1], lines[max(n-2, 0)]))
}

var quotation = regexp.MustCompile(`:? ".*"|: .*`)

func syntaxHint(line, above string) string {
	switch {
	case strings.ContainsAny(above+line, "\u00a0\u3000："):
		return "there is a no-break space, or a full-width space or colon, here or just above; retype it"
	case strings.HasPrefix(line, "```"):
		return "remove the ``` lines that came with the example"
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
