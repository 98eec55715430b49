package rawjson

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// Most of a large message is a few long strings, which the decoder would read a byte at a time. So their
// content is checked here, several times faster, and the decoder gets an outline in which each is cut short.
//
// Nothing here knows where a string begins. A cut takes a run that is valid inside a string and leaves
// an x, which is valid nowhere else. So if the decoder accepts the outline, the text is valid too.

const (
	shortestCut = 256
	probeEvery  = 512
)

// A cut is one run that the outline lacks.
type cut struct {
	at      int // the offset in the outline just after its x
	removed int // by it and all before it
}

// abridge makes the outline, and reports whether it is worth reading instead of the text.
func (s *scanner) abridge() bool {
	text, copied := s.text, 0
	s.outline = s.outline[:0]
	for start := probeEvery / 4; start < len(text)-probeEvery; start += probeEvery {
		for limit := start + 16; start < limit && mayBeInEscape(text, start); {
			start++
		}
		if mayBeInEscape(text, start) {
			continue
		}
		run := stringRun(text[start:])
		if run < 0 {
			break // which leaves the rest to the decoder
		}
		end := start + run
		// A key stays whole, or a repeated one could pass for two.
		if run >= shortestCut && endsValue(text[end:]) {
			s.outline = append(append(s.outline, text[copied:start]...), 'x')
			s.cuts, copied = append(s.cuts, cut{len(s.outline), end - len(s.outline)}), end
			end -= probeEvery - probeEvery/4 // the next string is often long too
		}
		start = end
	}
	if copied > 0 {
		s.outline = append(s.outline, text[copied:]...)
	}
	return copied > 0
}

func mayBeInEscape(text []byte, at int) bool {
	return text[at-1] == '\\' || text[at] != '\\' && bytes.Contains(text[at-len(`\u000`):at], []byte(`\u`))
}

func endsValue(rest []byte) bool {
	after, closed := bytes.CutPrefix(rest, []byte(`"`))
	return closed && !bytes.HasPrefix(bytes.TrimLeft(after, " \t\r\n"), []byte(":"))
}

// inText turns an offset in the outline into one in the text. Offsets must be asked for in order.
func (s *scanner) inText(offset int) int {
	for s.passed < len(s.cuts) && s.cuts[s.passed].at <= offset {
		s.passed++
	}
	if s.passed == 0 {
		return offset
	}
	return offset + s.cuts[s.passed-1].removed
}

// The states of a reader inside a string. Each is the place of its successor in a row of steps.
const (
	inString = 6 * iota
	inEscape
	wants4Digits
	wants3Digits
	wants2Digits
	wants1Digit
	stopped

	stateMask = 63
)

// steps has, for each byte, the next state from every state. A step is then one shift, with no branch to mispredict.
var steps = func() (rows [256]uint64) {
	for c := range rows {
		next := map[uint64]uint64{}
		switch {
		case c == '\\':
			next[inString] = inEscape
		case c >= ' ' && c != '"':
			next[inString] = inString
		}
		switch {
		case c == 'u':
			next[inEscape] = wants4Digits
		case strings.IndexByte(`"\/bfnrt`, byte(c)) >= 0:
			next[inEscape] = inString
		}
		if strings.IndexByte("0123456789abcdefABCDEF", byte(c)) >= 0 {
			next[wants4Digits], next[wants3Digits], next[wants2Digits], next[wants1Digit] = wants3Digits, wants2Digits, wants1Digit, inString
		}
		for state := uint64(inString); state <= stopped; state += inEscape {
			to, goesOn := next[state]
			if !goesOn {
				to = stopped
			}
			rows[c] |= to << state
		}
	}
	return rows
}()

// stringRun returns where a string's content would stop in text, or -1 if that is inside an escape or nowhere.
func stringRun(text []byte) int {
	const block = 32
	state, rest := uint64(inString), text
	for ; len(rest) >= block; rest = rest[block:] {
		b := (*[block]byte)(rest)
		if state&stateMask == inString && special(b[0:])|special(b[8:])|special(b[16:])|special(b[24:]) == 0 {
			continue
		}
		after := state
		for i := 0; i < block; i += 4 {
			after = steps[b[i+3]] >> (steps[b[i+2]] >> (steps[b[i+1]] >> (steps[b[i]] >> (after & stateMask) & stateMask) & stateMask) & stateMask)
		}
		if after&stateMask == stopped {
			break
		}
		state = after
	}
	for i, c := range rest {
		before := state & stateMask
		if state = steps[c] >> before; state&stateMask == stopped && before == inString {
			return len(text) - len(rest) + i
		} else if state&stateMask == stopped {
			break
		}
	}
	return -1
}

const word = 8 // bytes

// special is not zero if one of the first word's bytes is a control character, a quote or a backslash.
func special(text []byte) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	w := binary.LittleEndian.Uint64(text)
	// Flipping one bit puts the quote next to the control characters.
	return (((w ^ (ones * 0x02)) - ones*0x21) | ((w ^ (ones * '\\')) - ones)) &^ w & highs
}
