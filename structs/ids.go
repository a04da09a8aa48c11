package structs

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pannier-io/pannier/structs/errs"
)

// DefaultNamespace always exists.
const DefaultNamespace = "default"

// MaxIDLength bounds every ID and name, in bytes. It is CSI's limit on a string.
const MaxIDLength = 128

type (
	// NodeID is a UUID that a node gives itself and keeps.
	NodeID string
	// AllocID is the UUID of an allocation.
	AllocID string
	// EvalID is the UUID of an evaluation.
	EvalID string
	// PluginID is the name that users give a CSI plugin.
	PluginID string
)

// Short returns the prefix by which people know the node.
func (id NodeID) Short() string { return short(string(id)) }

// Short returns the prefix by which people know the allocation.
func (id AllocID) Short() string { return short(string(id)) }

func short(id string) string { return id[:min(len(id), 8)] }

// VolumeKey identifies a volume.
type VolumeKey struct{ Namespace, ID string }

func (k VolumeKey) String() string { return k.Namespace + "/" + k.ID }

// Compare orders keys by namespace, and then by ID.
func (k VolumeKey) Compare(other VolumeKey) int {
	return cmp.Or(strings.Compare(k.Namespace, other.Namespace), strings.Compare(k.ID, other.ID))
}

// JobKey identifies a job.
type JobKey struct{ Namespace, ID string }

func (k JobKey) String() string { return k.Namespace + "/" + k.ID }

// ValidateID refuses an ID that could not serve as one part of a path, a URL or
// an index key. The error calls it what.
func ValidateID(what, id string) error {
	switch {
	case id == "." || id == "..":
		return errs.Errorf(errs.Invalid, "%s cannot be %q", what, id)
	case strings.ContainsAny(id, `/\`):
		return errs.Errorf(errs.Invalid, "%s %.140q cannot hold a slash", what, id)
	}
	return ValidateName(what, id)
}

// ValidateName checks text that is sent to a plugin but never becomes a path.
func ValidateName(what, name string) error {
	switch {
	case name == "":
		return errs.Errorf(errs.Invalid, "%s is required", what)
	case len(name) > MaxIDLength:
		return errs.Errorf(errs.Invalid, "%s is %d bytes long; the limit is %d", what, len(name), MaxIDLength)
	}
	return ValidateText(what, name)
}

// ValidateText refuses text that is not safe to print.
func ValidateText(what, text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errs.Errorf(errs.Invalid, "%s %.140q holds a control character or is not UTF-8", what, text)
	}
	return nil
}

// ValidateExternalID checks an ID that a provider gave out.
func ValidateExternalID(what, id string) error {
	if len(id) > maxExternalID {
		return errs.Errorf(errs.Invalid, "%s is %d bytes long; the limit is %d", what, len(id), maxExternalID)
	}
	return ValidateText(what, id)
}

// Required checks the value of a key in a file, and places any error at that key.
func Required(check func(what, value string) error, key, value string) error {
	return errs.AtKey(key, check(key, value))
}

// Optional is Required for a key that may be left out.
func Optional(check func(what, value string) error, key, value string) error {
	if value == "" {
		return nil
	}
	return Required(check, key, value)
}
