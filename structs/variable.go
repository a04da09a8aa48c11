package structs

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// MaxVariableSize bounds the keys and values of one variable together.
	MaxVariableSize = 64 << 10
	// JobVariables is the path below which each job has variables of its own.
	JobVariables = "nomad/jobs"
	// KeyVariables, with a key after it, is the variable whose item KeyItem stands in for that key of Consul's.
	KeyVariables, KeyItem = "consul/", "value"
)

// Variable is a set of secrets under a path.
type Variable struct {
	Namespace, Path string
	Items           Secrets

	CreatedAt, ModifiedAt    time.Time
	CreateIndex, ModifyIndex uint64
}

// VariableKey is the identity of a variable.
type VariableKey struct{ Namespace, Path string }

// Key returns the identity of the variable.
func (v *Variable) Key() VariableKey { return VariableKey{v.Namespace, v.Path} }

// variablePath also takes dots, which Nomad's does not: the IDs of jobs and the keys of Consul have them.
var variablePath = regexp.MustCompile(`^[\w~.-]+(/[\w~.-]+)*$`)

// ValidateVariablePath refuses a path that no variable can have.
func ValidateVariablePath(path string) error {
	first, rest, _ := strings.Cut(path, "/")
	second, _, _ := strings.Cut(rest, "/")
	switch {
	case len(path) > MaxIDLength:
		return errs.InvalidKey("path", "the variable's path is %d bytes long; the limit is %d", len(path), MaxIDLength)
	case !variablePath.MatchString(path) || strings.Contains("/"+path+"/", "/./") || strings.Contains("/"+path+"/", "/../"):
		return errs.InvalidKey("path", "the variable's path %.140q must be names of letters, digits, '-', '_', '~' and '.', between slashes", path)
	case first == "nomad" && second != "jobs" && second != "job-templates":
		return errs.InvalidKey("path", "the path %q is reserved: below nomad there are only nomad/jobs and nomad/job-templates", path)
	}
	return nil
}

// Validate takes a variable whose items are in the clear.
func (v *Variable) Validate() error {
	if err := cmp.Or(ValidateID("namespace", v.Namespace), ValidateVariablePath(v.Path)); err != nil {
		return err
	}
	size := 0
	for key, value := range v.Items {
		if size += len(key) + len(value); key == "" {
			return errs.InvalidKey("items", "an item's key is empty")
		}
	}
	switch {
	case size == 0:
		return errs.InvalidKey("items", "a variable needs at least one item")
	case size > MaxVariableSize:
		return errs.InvalidKey("items", "the variable's keys and values come to %d bytes; the limit is %d", size, MaxVariableSize)
	}
	return nil
}
