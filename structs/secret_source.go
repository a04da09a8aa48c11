package structs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// SecretSource is where the secrets of a volume, a class or a repository are copied from, then and whenever they change.
// So they stay in force if the source is lost.
type SecretSource struct {
	// Namespace is the variable's, and the one that Vault is told of.
	Namespace string
	// One of Variable and Vault is a path. Role is Vault's, or empty for the default.
	Variable, Vault, Role string
	// Failure says why the last copy could not be made, or is empty.
	Failure string
}

// Validate takes nil for none. given is true if secrets are written out beside it.
func (s *SecretSource) Validate(given bool) error {
	switch {
	case s == nil:
		return nil
	case given:
		return errs.InvalidKey("secrets_from", "secrets_from cannot go with secrets that are written out")
	case (s.Variable == "") == (s.Vault == ""):
		return errs.InvalidKey("secrets_from", "secrets_from takes either variable or vault")
	case s.Variable != "" && s.Role != "":
		return errs.InvalidKey("secrets_from", "secrets_from takes a role only with vault")
	case s.Variable != "":
		return errs.InBlock("secrets_from", cmp.Or(Required(ValidateID, "namespace", s.Namespace), errs.AtKey("variable", ValidateVariablePath(s.Variable))))
	case slices.Contains(strings.Split(s.Vault, "/"), ".."):
		return errs.InvalidKey("secrets_from", `secrets_from: vault cannot hold ".."`)
	}
	return errs.InBlock("secrets_from", cmp.Or(Required(ValidateID, "namespace", s.Namespace), Required(ValidateExternalID, "vault", s.Vault), Optional(ValidateName, "role", s.Role)))
}

// VariableKey has no path if the source is Vault.
func (s *SecretSource) VariableKey() VariableKey {
	return VariableKey{Namespace: s.Namespace, Path: s.Variable}
}

func (s *SecretSource) String() string {
	switch {
	case s == nil:
		return ""
	case s.Vault != "":
		return fmt.Sprintf("Vault's %s", s.Vault)
	}
	return fmt.Sprintf("variable %s in namespace %s", s.Variable, s.Namespace)
}

// Is reports whether both, of which either may be nil, name the same secrets.
func (s *SecretSource) Is(other *SecretSource) bool {
	return s != nil && other != nil && *s.With("") == *other.With("")
}

// With returns the source after a copy.
func (s *SecretSource) With(failure string) *SecretSource {
	next := *s
	next.Failure = failure
	return &next
}

// Renewed returns the secrets with the items' values. It takes no new key: whoever may write the source may have no say over those.
func (s Secrets) Renewed(items Secrets) (Secrets, error) {
	next := Secrets{}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if next[key] = items[key]; next[key] == "" && clearLength(s[key]) > 0 {
			return nil, errs.Errorf(errs.Invalid, "it has no value for %q any more", key)
		}
	}
	return next, nil
}

// SecretOwner names a volume, a class or a repository. One of its fields is set.
type SecretOwner struct {
	Volume     VolumeKey
	Class      string
	Repository RepositoryKey
}

// String is the owner's nomad_job_id to Vault. No job's has a slash there.
func (h SecretOwner) String() string {
	switch {
	case h.Class != "":
		return "class/" + h.Class
	case h.Volume.ID != "":
		return "volume/" + h.Volume.ID
	}
	return "repository/" + h.Repository.Name
}
