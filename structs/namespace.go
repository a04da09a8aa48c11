package structs

import (
	"regexp"

	"github.com/pannier-io/pannier/structs/errs"
)

// Namespace is a scope for jobs and volumes.
type Namespace struct {
	Name, Description        string
	Meta                     map[string]string
	CreateIndex, ModifyIndex uint64
}

var namespaceName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)

// Validate checks the namespace's name and the size of the rest.
func (n *Namespace) Validate() error {
	return validateLabel("namespace", n.Name, n.Description, n.Meta)
}

func validateLabel(kind, name, description string, meta map[string]string) error {
	if !namespaceName.MatchString(name) {
		return errs.Errorf(errs.Invalid, "%s name %.140q must be 1 to 128 letters, digits, dashes or underscores", kind, name)
	}
	if len(description) > 256 {
		return errs.Errorf(errs.Invalid, "%s description is %d bytes long; the limit is 256", kind, len(description))
	}
	return ValidateMap("meta", meta)
}
