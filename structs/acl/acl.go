// Package acl decides what a set of policies allows.
//
// Nothing is allowed unless a rule grants it. Rules for one name add up across
// policies. A rule for an exact name hides those with wildcards, and the longest
// matching wildcard hides the others. A deny beats every grant, but for a rule of
// its own policy that names only a part of what it denies. A deny of * alone gives
// way to such a rule of any policy.
package acl

import "slices"

// Scope is a kind of thing that has no namespace.
type Scope string

// The scopes.
const (
	Node     Scope = "node"
	Agent    Scope = "agent"
	Operator Scope = "operator"
	Plugin   Scope = "plugin"
)

// Level is a right in a scope. Each includes those before it.
type Level uint8

// The levels. denied is last so that it wins when rules are merged.
const (
	List Level = iota + 1
	Read
	Write
	denied
)

var levelNames = []string{List: "list", Read: "read", Write: "write", denied: "deny"}

func (l Level) String() string { return levelNames[l] }

// ACL is what a bearer may do. It never changes once made. The zero value allows nothing.
type ACL struct {
	management                         bool
	namespaces, hostVolumes, nodePools grants
	variables                          grants
	scopes                             map[Scope]Level
	// task is nil unless the bearer is one.
	task *Task
}

// Management returns an ACL that allows everything.
func Management() *ACL { return &ACL{management: true} }

// New merges valid policies.
func New(policies ...*Rules) *ACL {
	a := &ACL{scopes: map[Scope]Level{}}
	for _, policy := range policies {
		a.namespaces.add(policy.Namespaces, namespaceWords)
		a.variables.add(variableRules(policy.Namespaces), vocabulary{})
		a.hostVolumes.add(policy.HostVolumes, hostVolumeWords)
		a.nodePools.add(policy.NodePools, nodePoolWords)
		for scope, rule := range map[Scope]*ScopeRule{
			Node: policy.Node, Agent: policy.Agent, Operator: policy.Operator, Plugin: (*ScopeRule)(policy.Plugin),
		} {
			if rule != nil {
				a.scopes[scope] = max(a.scopes[scope], Level(max(slices.Index(levelNames, rule.Policy), 0)))
			}
		}
	}
	return a
}

// IsManagement reports whether everything is allowed.
func (a *ACL) IsManagement() bool { return a.management }

// Has reports whether the level is granted in the scope.
func (a *ACL) Has(scope Scope, level Level) bool {
	return a.management || a.scopes[scope] != denied && a.scopes[scope] >= level
}

// Allows reports whether any of the capabilities is granted in the namespace.
func (a *ACL) Allows(namespace string, anyOf ...Capability) bool {
	return a.management || a.namespaces.allows(namespace, anyOf) || a.task.has(namespace, anyOf) && !a.namespaces.denies(namespace)
}

// AllowsSomewhere reports whether some rule grants any of the capabilities.
func (a *ACL) AllowsSomewhere(anyOf ...Capability) bool {
	for pattern := range a.namespaces.byPattern {
		if a.namespaces.allows(pattern, anyOf) {
			return true
		}
	}
	return a.management || a.task != nil && a.Allows(a.task.Namespace, anyOf...)
}

// Sees reports whether anything at all is granted in the namespace.
func (a *ACL) Sees(namespace string) bool { return a.Allows(namespace, namespaceWords.known...) }

// AllowsHostVolume reports whether the host volume may be mounted in that way.
func (a *ACL) AllowsHostVolume(name string, readOnly bool) bool {
	anyOf := []Capability{MountReadWrite}
	if readOnly {
		anyOf = append(anyOf, MountReadOnly)
	}
	return a.management || a.hostVolumes.allows(name, anyOf)
}

// DeniesHostVolumePart reports whether a deny singles out one of the volumes, such as "data[0]", that a per_alloc source stands for.
func (a *ACL) DeniesHostVolumePart(source, part string) bool {
	return slices.ContainsFunc(a.hostVolumes.denials, func(d denial) bool {
		return !matches(d.pattern, source) && a.hostVolumes.holds(d, part)
	})
}

// AllowsNodePool reports whether jobs may be placed in the pool.
func (a *ACL) AllowsNodePool(name string) bool { return !a.nodePools.denies(name) }

// AllowsOnNodePool reports whether the capability is granted on the pool itself.
func (a *ACL) AllowsOnNodePool(name string, capability Capability) bool {
	return a.management || a.nodePools.allows(name, []Capability{capability})
}

// AllowsEveryNodePool reports whether no pool is denied.
func (a *ACL) AllowsEveryNodePool() bool { return len(a.nodePools.denials) == 0 }
