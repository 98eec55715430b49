// Package rawjson reads and edits JSON without decoding it, so that digits, key order,
// escapes and unknown fields come out as they went in.
package rawjson

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is a view of valid JSON text. It does not own the text, and edits return a new Value.
// The zero Value is absent: it has no members, and becomes an object when one is set.
type Value struct {
	raw     []byte   // nil for an object that was edited
	members []Member // nil unless this is an object whose members have been found
}

// A Member is one key and value of an object.
type Member struct {
	Key   Value
	Value Value
}

// Raw wraps text that is known to be valid JSON, with no space around it.
func Raw(text []byte) Value { return Value{raw: text} }

// Literal is [Raw] for a constant.
func Literal(text string) Value { return Value{raw: []byte(text)} }

// String returns s as a JSON string.
func String(s string) Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+2), s) // invalid UTF-8 is replaced
	return Raw(quoted)
}

// Int returns n as a JSON number.
func Int(n int64) Value { return Raw(strconv.AppendInt(nil, n, 10)) }

// Bool returns b as a JSON boolean.
func Bool(b bool) Value { return Literal(strconv.FormatBool(b)) }

// Object returns an object of the given members.
func Object(members ...Member) Value {
	if members == nil {
		members = []Member{}
	}
	return Value{members: members}
}

// Array returns an array of the given elements.
func Array(elements ...Value) Value {
	size := len("[]")
	for _, e := range elements {
		size += e.Size() + len(",")
	}
	text := append(make([]byte, 0, size), '[')
	for i, e := range elements {
		if i > 0 {
			text = append(text, ',')
		}
		text = e.Append(text)
	}
	return Raw(append(text, ']'))
}

// Kind is one of n, f, t, ", 0, { and [, or zero for an absent value.
func (v Value) Kind() jsontext.Kind {
	if v.members != nil {
		return '{'
	}
	return jsontext.Value(v.raw).Kind()
}

// Exists reports whether v is present. A null is.
func (v Value) Exists() bool { return v.raw != nil || v.members != nil }

// IsSet reports whether v is present and not null.
func (v Value) IsSet() bool { return v.Exists() && v.Kind() != 'n' }

// IsTrue reports whether v is the literal true.
func (v Value) IsTrue() bool { return v.Kind() == 't' }

// Text returns the content of a string, and "" for any other value.
func (v Value) Text() string {
	if v.Kind() != '"' {
		return ""
	}
	if bytes.IndexByte(v.raw, '\\') < 0 {
		return string(v.raw[1 : len(v.raw)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, v.raw) // a lone surrogate is replaced
	return string(text)
}

// Is reports whether v is the string s, however it is escaped. s must hold no backslash.
func (v Value) Is(s string) bool {
	switch n := len(v.raw) - 2; {
	case n < len(s) || v.raw[0] != '"':
		return false
	case n == len(s):
		return string(v.raw[1:n+1]) == s
	}
	return bytes.IndexByte(v.raw, '\\') >= 0 && v.Text() == s
}

// Int returns the value of a number that is written as an integer.
func (v Value) Int() (int64, bool) {
	n, err := strconv.ParseInt(string(v.raw), 10, 64)
	return n, err == nil
}

// Members returns the members of an object in their order, and nil for any other value.
func (v Value) Members() []Member {
	if v.members != nil || v.raw == nil {
		return v.members
	}
	return v.Indexed().members
}

// Indexed returns v with its members found, for a caller that will look at several.
// An object that [Scan] reached is indexed already.
func (v Value) Indexed() Value {
	if v.members == nil && v.Kind() == '{' {
		return index(v.raw)
	}
	return v
}

// Get returns the member with the given name, or an absent value.
func (v Value) Get(name string) Value {
	members := v.Members()
	if i := find(members, name); i >= 0 {
		return members[i].Value
	}
	return Value{}
}

// Set returns the object with one member replaced in its place, or added at the end.
// Setting an absent value removes the member.
func (v Value) Set(name string, to Value) Value {
	if !to.Exists() {
		return v.Without(name)
	}
	old := v.Members()
	members := append(make([]Member, 0, len(old)+1), old...)
	if i := find(members, name); i >= 0 {
		members[i].Value = to
		return Value{members: members}
	}
	return Value{members: append(members, Member{String(name), to})}
}

// Without returns the object less the named members.
func (v Value) Without(names ...string) Value {
	v = v.Indexed()
	named := func(m Member) bool { return slices.ContainsFunc(names, m.Key.Is) }
	if !slices.ContainsFunc(v.members, named) {
		return v
	}
	return Value{members: slices.DeleteFunc(slices.Clone(v.members), named)}
}

func find(members []Member, name string) int {
	for i := range members {
		if len(members[i].Key.raw) >= len(name)+2 && members[i].Key.Is(name) {
			return i
		}
	}
	return -1
}

// Size returns the length of v's text.
func (v Value) Size() int {
	if v.raw != nil || v.members == nil {
		return len(v.raw)
	}
	size := len("{}") + max(len(v.members)-1, 0)
	for _, m := range v.members {
		size += len(m.Key.raw) + len(":") + m.Value.Size()
	}
	return size
}

var openBrace, closeBrace, colon, comma = []byte("{"), []byte("}"), []byte(":"), []byte(",")

// Emit hands v's text to write piece by piece, so that a large value need not be copied.
func (v Value) Emit(write func([]byte)) {
	if v.raw != nil || v.members == nil {
		write(v.raw)
		return
	}
	write(openBrace)
	for i := range v.members {
		if i > 0 {
			write(comma)
		}
		write(v.members[i].Key.raw)
		write(colon)
		v.members[i].Value.Emit(write)
	}
	write(closeBrace)
}

// Append appends v's text to dst.
func (v Value) Append(dst []byte) []byte {
	v.Emit(func(piece []byte) { dst = append(dst, piece...) })
	return dst
}

// Bytes returns v's text, which the caller must not change. It copies only an edited object.
func (v Value) Bytes() []byte {
	if v.raw != nil || v.members == nil {
		return v.raw
	}
	return v.Append(make([]byte, 0, v.Size()))
}

// Clone returns a value with text of its own, which outlives the buffer that v was read from.
func (v Value) Clone() Value {
	if !v.Exists() {
		return v
	}
	return Raw(v.Append(make([]byte, 0, v.Size())))
}

// MarshalJSON returns v's text, or null if v is absent.
func (v Value) MarshalJSON() ([]byte, error) {
	if !v.Exists() {
		return []byte("null"), nil
	}
	return v.Bytes(), nil
}

// UnmarshalJSON keeps a copy of the text.
func (v *Value) UnmarshalJSON(text []byte) error {
	*v = Raw(bytes.Clone(text))
	return nil
}
