package yamlfile

import (
	"fmt"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// pieceSize is in tokens.
const pieceSize = 2000

// parseInPieces gives what the parser would. The parser's time grows with the square of a
// mapping's keys, so it is given a long mapping a few entries at a time.
func parseInPieces(tokens token.Tokens, size int) (ast.Node, error) {
	if len(tokens) <= size || !startsEntry(tokens) {
		return parseWhole(tokens)
	}
	var joined *ast.MappingNode
	for len(tokens) > 0 {
		end := endOfPiece(tokens, size)
		piece, err := parsePiece(tokens[:end], size)
		if err != nil {
			return nil, err
		}
		if joined == nil {
			joined = piece
		} else {
			joined.Values = append(joined.Values, piece.Values...)
		}
		tokens = tokens[end:]
	}
	return joined, nil
}

// parsePiece goes down into a lone entry whose value is another long mapping.
func parsePiece(tokens token.Tokens, size int) (*ast.MappingNode, error) {
	key, value := tokens[:2], tokens[2:]
	if len(tokens) <= size || !startsEntry(value) || !isIndentedUnder(key[0], value) {
		return parseMapping(tokens)
	}
	lone, err := parseMapping(key)
	if err == nil {
		lone.Values[0].Value, err = parseInPieces(value, size)
	}
	return lone, err
}

func parseMapping(tokens token.Tokens) (*ast.MappingNode, error) {
	node, err := parseWhole(tokens)
	if mapping, ok := node.(*ast.MappingNode); ok || err != nil {
		return mapping, err
	}
	return nil, fmt.Errorf("line %d does not start a key", tokens[0].Position.Line)
}

func parseWhole(tokens token.Tokens) (ast.Node, error) {
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, err
	}
	return file.Docs[0].Body, nil
}

// endOfPiece returns how many tokens make as many whole entries as fit into size, or else one entry.
func endOfPiece(tokens token.Tokens, size int) (end int) {
	open := 0
	for i := 1; i < len(tokens) && (end == 0 || i <= size); i++ {
		open += nesting[tokens[i-1].Type]
		if open != 0 || startsText(tokens[i-1]) || tokens[i].Position.Column > tokens[0].Position.Column {
			continue
		}
		if dangles(tokens[:i]) {
			break
		}
		if tokens[i].Position.Column == tokens[0].Position.Column && startsEntry(tokens[i:]) {
			end = i
		}
	}
	if end == 0 || len(tokens) <= size {
		return len(tokens)
	}
	return end
}

func startsEntry(tokens token.Tokens) bool {
	if len(tokens) < 2 || tokens[1].Type != token.MappingValueType || tokens[0].Position.Line != tokens[1].Position.Line {
		return false
	}
	kind := tokens[0].Type
	return kind == token.StringType || kind == token.IntegerType || kind == token.SingleQuoteType || kind == token.DoubleQuoteType
}

// dangles reports whether tokens end in a "-", a "?", a tag or an anchor, to which the parser may give all that follows.
func dangles(tokens token.Tokens) bool {
	switch tokens[len(tokens)-1].Type {
	case token.SequenceEntryType, token.MappingKeyType, token.TagType, token.AnchorType, token.AliasType:
		return true
	}
	name := len(tokens) - 1
	if name > 0 && startsText(tokens[name-1]) { // in "&|" the bar is the name, yet the lexer gives it a text
		name--
	}
	return name > 0 && tokens[name-1].Type == token.AnchorType
}

func startsText(t *token.Token) bool {
	return t.Type == token.LiteralType || t.Type == token.FoldedType
}

func isIndentedUnder(key *token.Token, value token.Tokens) bool {
	for _, t := range value {
		if t.Position.Line <= key.Position.Line || t.Position.Column <= key.Position.Column {
			return false
		}
	}
	return true
}
