package agentconfig

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

// findings collects what is wrong with a configuration, so that one run shows it all.
type findings struct {
	errors   []error
	warnings []string
}

// fail adds an error, unless it has been given already: both listeners fall back on bind_addr.
func (f *findings) fail(err error) {
	if !slices.ContainsFunc(f.errors, func(earlier error) bool { return reflect.DeepEqual(earlier, err) }) {
		f.errors = append(f.errors, err)
	}
}

// require reports a key that breaks a rule. The message starts with the key.
func (f *findings) require(ok bool, key errs.Path, format string, args ...any) {
	if !ok {
		f.fail(key.Invalid("%s %s", key, fmt.Sprintf(format, args...)))
	}
}

func (f *findings) check(key errs.Path, err error) {
	if err != nil {
		f.fail(key.Invalid("%s: %v", key, err))
	}
}

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}
