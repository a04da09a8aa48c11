package convert

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxFindings bounds the errors, and the warnings, about one job.
const maxFindings = 100

type findings struct {
	errors   []error
	warnings []string
}

// block is a place in the job, about which findings are made.
type block struct {
	// path is how messages name the place, and keys are the way to it in a file.
	path string
	keys []errs.Key
	*findings
}

func invalid(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, format, args...)
}

func (b block) in(kind, name string) block {
	return b.under(errs.Key{Name: kind, Label: name}).named(kind, name)
}

func (b block) under(key errs.Key) block {
	b.keys = append(slices.Clip(b.keys), key)
	return b
}

func (b block) named(kind, name string) block {
	b.path += kind + " " + conf.Quote(name) + ": "
	return b
}

func (b block) errorf(key, format string, args ...any) {
	if len(b.errors) < maxFindings {
		path := slices.Concat(b.keys, errs.KeyPath(key))
		b.errors = append(b.errors, &errs.KeyError{Path: path, Err: invalid("%s%s", b.path, fmt.Sprintf(format, args...))})
	}
}

// refuseIf reports a feature that Pannier lacks and that a task may depend on. Its name starts with its key.
func (b block) refuseIf(used bool, feature, advice string) {
	if used {
		b.errorf(feature, "%s", withAdvice(feature+" is not supported", advice))
	}
}

// warnIf reports a feature that Pannier lacks and that is safe to leave out.
func (b block) warnIf(used bool, feature, effect string) {
	if used && len(b.warnings) < maxFindings {
		b.warnings = append(b.warnings, b.path+withAdvice(feature+" is ignored", effect))
	}
}

func withAdvice(text, advice string) string {
	if advice == "" {
		return text
	}
	return text + ": " + advice
}
