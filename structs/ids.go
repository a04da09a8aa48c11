package structs

import (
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

// JobKey identifies a job.
type JobKey struct{ Namespace, ID string }

func (k JobKey) String() string { return k.Namespace + "/" + k.ID }

// ValidateID refuses an ID that could not serve as one part of a path, a URL or
// an index key. The error names the field.
func ValidateID(field, id string) error {
	switch {
	case id == "." || id == "..":
		return errs.InvalidKey(field, "%s cannot be %q", field, id)
	case strings.ContainsAny(id, `/\`):
		return errs.InvalidKey(field, "%s %.140q cannot hold a slash", field, id)
	}
	return ValidateName(field, id)
}

// ValidateName checks text that is sent to a plugin but never becomes a path.
func ValidateName(field, name string) error {
	switch {
	case name == "":
		return errs.InvalidKey(field, "%s is required", field)
	case len(name) > MaxIDLength:
		return errs.InvalidKey(field, "%s is %d bytes long; the limit is %d", field, len(name), MaxIDLength)
	}
	return ValidateText(field, name)
}

func ValidateText(field, text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errs.InvalidKey(field, "%s %.140q holds a control character or is not UTF-8", field, text)
	}
	return nil
}
