package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tokensOf(text string) token.Tokens {
	d := newDecoder(&File{failed: map[string]bool{}}, Options{}, len(text))
	return d.oneDocument(tokenize(strings.Split(text, "\n")))
}

// An outline lists a tree's nodes, each with its depth.
type outline struct {
	nodes *[]string
	depth int
}

func (o outline) Visit(n ast.Node) ast.Visitor {
	*o.nodes = append(*o.nodes, fmt.Sprint(o.depth, n.Type(), lineOf(n), n.GetToken().Value))
	return outline{o.nodes, o.depth + 1}
}

func outlineOf(root ast.Node) (nodes []string) {
	if root != nil {
		ast.Walk(outline{nodes: &nodes}, root)
	}
	return nodes
}

func FuzzPiecesGiveTheSameTreeAsTheWhole(f *testing.F) {
	for size := range uint8(12) {
		f.Add("a:\n  b: [1,\n    2]\n  'c':\n    d: |\n      e: f\n    7: x\n  g:\n  h: &x\n    i: 1\nj:\n- k: *x\n  l: {m: 1}\n- n\n\"o\": 1 # one\n<<: *x\nr: s\n", size)
		f.Add("a:\n    b: 1\n    c: 2\n  d: 3\ne: 4\n", size)
		f.Add("a: !\n? b\nc:", size)
		f.Add("a:\n-\nb: 1\nc: &x\nd: 1\ne:", size)
		f.Add("a: |\n:", size)
		f.Add("0: &|\n0:", size)
		f.Add("a: {\nb: 1,\nc: 2}\nd: [\ne: 1\n", size)
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		if len(tokensOf(text)) == 0 {
			return
		}
		want, wantErr := parseWhole(tokensOf(text))
		got, err := parseInPieces(tokensOf(text), int(size))
		require.Equal(t, wantErr != nil, err != nil, "whole: %v\nin pieces: %v", wantErr, err)
		if err == nil {
			require.Equal(t, outlineOf(want), outlineOf(got))
		}
	})
}

func TestLongMappingIsCutBetweenEntries(t *testing.T) {
	entries := strings.Repeat("  t:\n    servers: [a]\n", 1000)
	const entrySize = 7
	assert.Equal(t, pieceSize/entrySize*entrySize, endOfPiece(tokensOf(entries), pieceSize))

	var into struct{}
	_, err := Decode("f.yaml", []byte("tenants:\n"+entries+"   stray: 1\n"+entries), &into, Options{})
	assert.ErrorContains(t, err, "f.yaml:2002: not valid YAML")
}
