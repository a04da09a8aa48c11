package tmpl

import (
	"regexp"
	"strings"
)

var (
	reference = regexp.MustCompile(`\$\{[^${}]+\}`)
	// indexed is how a job file spells a name that is no identifier: env["a.b"] or meta["a b"].
	indexed = regexp.MustCompile(`^(env|meta|attr)\["([^"]+)"\]$`)
	// leftOver also matches shell syntax, and a reference that is never closed.
	leftOver = regexp.MustCompile(`\$\{[^}]*\}?`)
)

// Replace returns the text with each ${name} that lookup knows replaced, once.
func Replace(text string, lookup func(name string) (string, bool)) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		if value, ok := lookup(nameIn(written)); ok {
			return value
		}
		return written
	})
}

// Unreplaced returns the first ${…} in the text, or "".
func Unreplaced(text string) string { return leftOver.FindString(text) }

// nameIn returns the name that a reference stands for.
func nameIn(written string) string {
	name := strings.TrimSpace(written[2 : len(written)-1])
	switch parts := indexed.FindStringSubmatch(name); {
	case parts == nil:
		return name
	case parts[1] == "env":
		return parts[2]
	default:
		return parts[1] + "." + parts[2]
	}
}
