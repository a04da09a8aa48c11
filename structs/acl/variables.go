package acl

import (
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// The capabilities on a variable's path.
const (
	ListVariable    Capability = "list"
	ReadVariable    Capability = "read"
	WriteVariable   Capability = "write"
	DestroyVariable Capability = "destroy"
)

// VariableRules are those of one namespace rule.
type VariableRules struct {
	Paths []*PathRule `hcl:"path"`
}

// PathRule grants capabilities on the variables whose path it matches.
type PathRule struct {
	Path         string   `hcl:",label"`
	Capabilities []string `hcl:"capabilities"`
}

func (r *VariableRules) validate() error {
	known := []Capability{ListVariable, ReadVariable, WriteVariable, DestroyVariable, deny}
	for _, rule := range r.Paths {
		if err := structs.ValidateName("a variables rule's path", rule.Path); err != nil {
			return err
		}
		if strings.HasPrefix(rule.Path, "/") {
			return errs.Errorf(errs.Invalid, "path %q matches nothing: no variable's begins with a slash", rule.Path)
		}
		for _, name := range rule.Capabilities {
			if !slices.Contains(known, Capability(name)) {
				return errs.Errorf(errs.Invalid, "path %q: capability %.40q is not one of %q", rule.Path, name, known)
			}
		}
	}
	return nil
}

// variableName joins by a byte that is in neither part, so no wildcard reaches from one into the other.
func variableName(namespace, path string) string { return namespace + "\x00" + path }

func variableRules(namespaces []*Rule) (rules []*Rule) {
	for _, namespace := range namespaces {
		if namespace.Variables != nil {
			for _, rule := range namespace.Variables.Paths {
				rules = append(rules, &Rule{Name: variableName(namespace.pattern(), rule.Path), Capabilities: rule.Capabilities})
			}
		}
	}
	return rules
}

// AllowsVariable reports whether the capability is granted on the path. Whoever may read or write a variable may list it.
func (a *ACL) AllowsVariable(k structs.VariableKey, wanted Capability) bool {
	name, anyOf := variableName(k.Namespace, k.Path), []Capability{wanted}
	if wanted == ListVariable {
		anyOf = append(anyOf, ReadVariable, WriteVariable)
	}
	switch {
	case a.management:
		return true
	case a.namespaces.denies(k.Namespace), a.variables.denies(name):
		return false
	}
	return a.variables.allows(name, anyOf) || a.task != nil && slices.Contains(anyOf, ReadVariable) && a.task.owns(k)
}
