package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Problem is one thing wrong with a file or with the settings read from it.
type Problem struct {
	File string // empty until the problem is located
	Line int    // from 1; 0 if unknown
	Path string // such as "auth.jwt[0].secret"; empty for the whole file
	Err  error
}

// Error returns "file:line: path: message", less the parts that are unknown.
func (p *Problem) Error() string {
	var b strings.Builder
	switch {
	case p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		b.WriteString(p.File + ": ")
	}
	if p.Path != "" {
		b.WriteString(p.Path + ": ")
	}
	return b.String() + p.Err.Error()
}

func (p *Problem) Unwrap() error { return p.Err }

// Errorf reports a problem with the setting at path, such as "jwt[0].secret".
// Map keys are written as they are, after a dot. The path may be empty.
func Errorf(path, format string, args ...any) error {
	return &Problem{Path: path, Err: fmt.Errorf(format, args...)}
}

// Under puts prefix before the path of every problem in err, which may be nil.
// Problems that are already located are left alone.
func Under(prefix string, err error) error {
	problems := Problems(err)
	for _, p := range problems {
		if p.File == "" {
			p.Path = join(prefix, p.Path)
		}
	}
	return Join(problems)
}

// Problems returns a copy of each problem that errors.Join has put into err.
// An error of another type becomes a problem with no path.
func Problems(err error) []*Problem {
	switch e := err.(type) { //nolint:errorlint // a wrapped problem keeps its wrapper's words
	case nil:
		return nil
	case *Problem:
		return []*Problem{new(*e)}
	case interface{ Unwrap() []error }:
		var all []*Problem
		for _, inner := range e.Unwrap() {
			all = append(all, Problems(inner)...)
		}
		return all
	}
	return []*Problem{{Err: err}}
}

// Join makes one error of problems, ordered by file and line, or nil of none.
func Join(problems []*Problem) error {
	slices.SortStableFunc(problems, func(a, b *Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	errs := make([]error, len(problems))
	for i, p := range problems {
		errs[i] = p
	}
	return errors.Join(errs...)
}

func join(prefix, path string) string {
	if prefix == "" || path == "" || path[0] == '[' {
		return prefix + path
	}
	return prefix + "." + path
}

// parent returns path less its last key or index.
func parent(path string) string {
	return path[:max(strings.LastIndexAny(path, ".["), 0)]
}
