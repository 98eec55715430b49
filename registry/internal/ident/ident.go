// Package ident checks the identifiers that Nacos takes.
package ident

import (
	"fmt"
	"regexp"
)

// pattern is what Nacos accepts in a group or data id, and covers what it accepts in a namespace.
var pattern = regexp.MustCompile(`^[\pL\pN_.:-]{0,256}$`)

// Valid reports whether id is empty or well formed.
func Valid(id string) bool { return pattern.MatchString(id) }

// Check is [Valid] with an error that ends in a hint.
func Check(id, hint string) error {
	if Valid(id) {
		return nil
	}
	return fmt.Errorf("%q may hold only letters, digits and _ - . : in Nacos; %s", id, hint)
}

// Namespace checks a namespace's id.
func Namespace(id string) error { return Check(id, "write the namespace's id, not its display name") }

// Group checks a group's name.
func Group(name string) error { return Check(name, "name each group exactly") }
