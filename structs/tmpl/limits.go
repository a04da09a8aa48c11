package tmpl

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// The limits on a template.
const (
	// maxSource is for one with actions, which take a hundred times their length to parse.
	maxSource = 1 << 20
	// maxActions bounds nesting too: the library's parser recurses for each "if" and "else if".
	maxActions = 10_000
	// maxVariables bounds the list that the parser searches at each use of one.
	maxVariables = 1000
	maxParts     = 100_000
	maxUnknown   = 10
	// MaxOutput bounds what is written, and in a plain template also what is passed to functions.
	MaxOutput = 4 << 20
)

// ErrTooLarge is for more than MaxOutput.
var ErrTooLarge = fmt.Errorf("the rendered template is larger than %d MiB", MaxOutput>>20)

// declaration spares the assignments of SQL and make, which have no dollar sign.
var declaration = regexp.MustCompile(`\$[\pL\p{Nd}_]*\s*:=`)

// checkSource refuses text that is not safe to parse.
func checkSource(text, left string) error {
	left = cmp.Or(left, "{{")
	switch actions := strings.Count(text, left); {
	case actions == 0:
	case actions > maxActions:
		return fmt.Errorf("the template has %d actions that begin with %.20q; the limit is %d", actions, left, maxActions)
	case len(text) > maxSource:
		return fmt.Errorf("the template is %d bytes long; the limit for one with actions is %d", len(text), maxSource)
	case len(declaration.FindAllStringIndex(text, maxVariables+1)) > maxVariables:
		return fmt.Errorf("the template declares more than %d variables, which is the limit", maxVariables)
	}
	return nil
}

// output collects the text, and counts what is made on the way to it.
type output struct {
	text     strings.Builder
	computed int
}

func (o *output) Write(p []byte) (int, error) {
	if o.text.Len()+len(p) > MaxOutput {
		return 0, ErrTooLarge
	}
	return o.text.Write(p)
}

// counting returns a function that fails once all of its kind have been given too much.
func (o *output) counting(f func(string) string) func(string) (string, error) {
	return func(text string) (string, error) {
		if o.computed += len(text); o.computed > MaxOutput {
			return "", fmt.Errorf("the template passes more than %d MiB to functions", MaxOutput>>20)
		}
		return f(text), nil
	}
}
