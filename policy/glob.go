package policy

import (
	"slices"
	"strings"
)

// A glob is text in which * stands for any run of characters, split at the stars.
type glob []string

func newGlob(text string) glob {
	for strings.Contains(text, "**") {
		text = strings.ReplaceAll(text, "**", "*")
	}
	return strings.Split(text, "*")
}

func (g glob) isLiteral() bool { return len(g) == 1 }

func (g glob) matchesAll() bool { return len(g) == 2 && g[0] == "" && g[1] == "" }

func (g glob) matches(s string) bool {
	if g.isLiteral() {
		return s == g[0]
	}
	s, ok := strings.CutPrefix(s, g[0])
	for _, part := range g[1 : len(g)-1] {
		if !ok {
			return false
		}
		_, s, ok = strings.Cut(s, part)
	}
	return ok && strings.HasSuffix(s, g[len(g)-1])
}

// A nameSet is a list of names and globs. Nil is a list that was left out, which has every name.
type nameSet struct {
	literals map[string]uint32 // to a number from 1, which stands for the name in a class key
	globs    []glob
}

func newNameSet(names []string) *nameSet {
	if names == nil {
		return nil
	}
	s := new(nameSet)
	s.add(names)
	return s
}

func (s *nameSet) add(names []string) {
	if s.literals == nil {
		s.literals = make(map[string]uint32, len(names))
	}
	for _, name := range names {
		switch g := newGlob(name); {
		case g.isLiteral() && s.literals[name] == 0:
			s.literals[name] = uint32(len(s.literals) + 1)
		case !g.isLiteral() && !slices.ContainsFunc(s.globs, func(old glob) bool { return slices.Equal(old, g) }):
			s.globs = append(s.globs, g)
		}
	}
}

func (s *nameSet) has(name string) bool {
	return s == nil || s.literals[name] != 0 || slices.ContainsFunc(s.globs, func(g glob) bool { return g.matches(name) })
}

func (s *nameSet) hasAny(names []string) bool {
	return s == nil || slices.ContainsFunc(names, s.has)
}
