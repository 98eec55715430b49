package rawjson

import (
	"math/bits"
	"slices"
)

// escapeLetter has what follows the backslash, for each byte of JSON text that a string cannot hold as it is.
var escapeLetter = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// AppendAsString appends JSON text, which [Scan] has accepted, as a JSON string. It needs room for twice the text.
// Knowing that there is no other control character, it is several times faster than quoting any text.
func AppendAsString(dst, text []byte) []byte {
	dst = append(slices.Grow(dst, 2*len(text)+len(`""`)+word), '"')
	out, n := dst[:cap(dst)], len(dst)
	for len(text) > 0 {
		plain := 0
		if len(text) >= word {
			*(*[word]byte)(out[n:]) = [word]byte(text)
			marks := special(text)
			if marks == 0 {
				text, n = text[word:], n+word
				continue
			}
			plain = bits.TrailingZeros64(marks) / word
		}
		c := text[plain]
		text, n = text[plain+1:], n+plain
		if escapeLetter[c] != 0 {
			out[n] = '\\'
			c = escapeLetter[c]
			n++
		}
		out[n] = c
		n++
	}
	return append(out[:n], '"')
}
