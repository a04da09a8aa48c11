package rest

import (
	"github.com/pannier-io/pannier/structs/errs"
)

func Invalid(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, format, args...)
}

// NotFound starts as Nomad's messages do, because tools look for those words.
func NotFound[ID ~string](kind string, id ID) error {
	return errs.Errorf(errs.NotFound, "%s not found: %.140q", kind, id)
}
