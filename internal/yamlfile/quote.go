package yamlfile

import (
	"regexp"
	"strconv"
	"strings"
)

var plain = regexp.MustCompile(`^(\pL|/|--?\pL)[\pL\pN_./-]*$`)

// Quote returns text as a scalar that Decode reads back into a string unchanged,
// in a block or inside brackets.
func Quote(text string) string {
	if plain.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text) // Go's escapes are all valid in YAML's double quotes
}

// Escape keeps text from being taken for references by [Options.Lookup].
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }
