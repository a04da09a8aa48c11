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

// MaxMessage is the most bytes of a message that are stored or reported.
const MaxMessage = 2048

// Shorten returns the text with its middle left out, if it is over the limit. An error's cause is at its end.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const gap = " … "
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}
