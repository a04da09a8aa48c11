package errs

import (
	"strconv"
	"strings"
)

const maxQuoted = 80

// Quote returns the start of a user's text in a form that is safe to print.
func Quote(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "…"
	}
	return strconv.Quote(text)
}
