package rest

import (
	"strings"
	"unicode"

	"github.com/pannier-io/pannier/structs/errs"
)

func Invalid(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, format, args...)
}

// NotFound starts as Nomad's messages do, because tools look for those words.
func NotFound[ID ~string](kind string, id ID) error {
	return errs.Errorf(errs.NotFound, "%s not found: %.140q", kind, id)
}

// Printable keeps control characters, which a plugin's error may hold, from the caller's terminal.
func Printable(message string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, message)
}

// A SecretError has a body of JSON, which must not reach a log.
type SecretError struct {
	Status int
	Body   []byte
	Cause  error
}

func (e *SecretError) Error() string { return e.Cause.Error() }
