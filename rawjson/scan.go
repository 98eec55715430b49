package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/utf8"
)

// Reasons why [Scan] refuses text that may be well-formed.
var (
	ErrInvalidUTF8 = errors.New("invalid UTF-8")
	ErrRepeatedKey = jsontext.ErrDuplicateName
	ErrTooDeep     = errors.New("nested too deeply")
)

// Options say how [Scan] reads.
type Options struct {
	// Index is how many levels of objects have their members found during the scan.
	// Deeper ones are read again when they are looked into.
	Index int
	// MaxDepth limits nesting. Zero leaves only the decoder's own limit of 10,000.
	MaxDepth int
	// Strict refuses what two parsers could read differently: invalid UTF-8 and repeated keys.
	Strict bool
}

// Scan checks that text is one JSON value, in one pass, and returns a view of it.
func Scan(text []byte, o Options) (Value, error) {
	if o.Strict && !utf8.Valid(text) {
		return Value{}, ErrInvalidUTF8
	}
	s := newScanner(text)
	defer s.release()
	if s.abridge() {
		if v, err := s.scan(s.outline, o); err == nil {
			return v, nil
		}
		s.cuts = s.cuts[:0] // the text itself says what is wrong with it, if anything is
	}
	return s.scan(text, o)
}

func (s *scanner) scan(input []byte, o Options) (Value, error) {
	s.begin(input, o)
	v, err := s.value(o.Index)
	switch {
	case errors.Is(err, io.EOF):
		return Value{}, io.ErrUnexpectedEOF
	case err != nil:
		return Value{}, err
	case len(bytes.TrimLeft(s.text[s.offset():], " \t\r\n")) > 0:
		return Value{}, fmt.Errorf("more text after the value, at offset %d", s.offset())
	}
	return v, nil
}

// Elements returns the elements of an array, and nil for any other value.
func (v Value) Elements() []Value { return v.FirstElements(math.MaxInt) }

// FirstElements is [Value.Elements], but stops at limit, for an array whose length is up to a stranger.
func (v Value) FirstElements(limit int) []Value {
	if v.Kind() != '[' {
		return nil
	}
	s := newScanner(v.raw)
	defer s.release()
	s.begin(v.raw, Options{})
	var elements []Value
	_, err := s.decoder.ReadToken()
	for err == nil && len(elements) < limit && s.decoder.PeekKind() != ']' {
		var element Value
		element, err = s.value(1)
		elements = append(elements, element)
	}
	return elements
}

func index(object []byte) Value {
	v, _ := Scan(object, Options{Index: 1}) // a Value's text is valid
	return v
}

type scanner struct {
	decoder  jsontext.Decoder
	input    bytes.Buffer // lets the decoder read text in place
	text     []byte
	maxDepth int      // zero where text cannot reach the limit
	pending  []Member // of the objects that are open

	outline []byte // text less its cuts, if there are any
	cuts    []cut
	passed  int // cuts before the last offset that was asked for
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(text []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.text = text
	return s
}

func (s *scanner) begin(input []byte, o Options) {
	clear(s.pending)
	s.input, s.maxDepth, s.pending, s.passed = *bytes.NewBuffer(input), 0, s.pending[:0], 0
	if o.MaxDepth > 0 && len(input) > o.MaxDepth && bytes.Count(input, []byte("{"))+bytes.Count(input, []byte("[")) > o.MaxDepth {
		s.maxDepth = o.MaxDepth
	}
	// The decoder's own UTF-8 check would also refuse a lone surrogate escape, which must pass.
	s.decoder.Reset(&s.input, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(!o.Strict))
}

func (s *scanner) release() {
	if cap(s.pending) > 1024 || cap(s.outline) > 1<<20 {
		return
	}
	clear(s.pending)
	s.text, s.input, s.pending, s.cuts = nil, bytes.Buffer{}, s.pending[:0], s.cuts[:0]
	s.decoder.Reset(&s.input)
	scanners.Put(s)
}

// offset returns how far into the text the decoder has read.
func (s *scanner) offset() int { return s.inText(int(s.decoder.InputOffset())) }

func (s *scanner) value(levels int) (Value, error) {
	switch kind := s.decoder.PeekKind(); {
	case kind == '{' && levels > 0:
		return s.object(levels)
	case (kind == '{' || kind == '[') && s.maxDepth > 0:
		return s.walk()
	}
	raw, err := s.decoder.ReadValue()
	start, end := s.inText(int(s.decoder.InputOffset())-len(raw)), s.offset()
	return Raw(s.text[start:end:end]), err
}

func (s *scanner) object(levels int) (Value, error) {
	if err := s.step(); err != nil {
		return Value{}, err
	}
	start, first := s.offset()-1, len(s.pending)
	for s.decoder.PeekKind() != '}' {
		key, err := s.value(0)
		if err != nil {
			return Value{}, err
		}
		value, err := s.value(levels - 1)
		if err != nil {
			return Value{}, err
		}
		s.pending = append(s.pending, Member{key, value})
	}
	members := append(make([]Member, 0, len(s.pending)-first), s.pending[first:]...)
	clear(s.pending[first:])
	s.pending = s.pending[:first]
	err := s.step()
	return Value{raw: s.text[start:s.offset():s.offset()], members: members}, err
}

// walk reads an object or array token by token, which is slower but sees how deep it goes.
func (s *scanner) walk() (Value, error) {
	outside := s.decoder.StackDepth()
	err := s.step()
	start := s.offset() - 1
	for err == nil && s.decoder.StackDepth() > outside {
		err = s.step()
	}
	if err != nil {
		return Value{}, err
	}
	return Raw(s.text[start:s.offset():s.offset()]), nil
}

func (s *scanner) step() error {
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	if s.maxDepth > 0 && s.decoder.StackDepth() > s.maxDepth {
		return fmt.Errorf("%w: the limit is %d levels", ErrTooDeep, s.maxDepth)
	}
	return nil
}
