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
	if !namespaceName.MatchString(n.Name) {
		return errs.Errorf(errs.Invalid, "namespace name %.140q must be 1 to 128 letters, digits, dashes or underscores", n.Name)
	}
	if len(n.Description) > 256 {
		return errs.Errorf(errs.Invalid, "namespace description is %d bytes long; the limit is 256", len(n.Description))
	}
	return ValidateMap("meta", n.Meta)
}
