// Package acl decides what a set of policies allows, by Nomad's rules.
//
// Nothing is allowed unless a rule grants it. Rules for one name add up across
// policies, and a deny among them beats every grant. A rule for an exact name
// hides those with wildcards, and the longest matching wildcard hides the others.
package acl

import (
	"slices"
	"strings"
)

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
	management              bool
	namespaces, hostVolumes grants
	scopes                  map[Scope]Level
}

// Management returns an ACL that allows everything.
func Management() *ACL { return &ACL{management: true} }

// New merges valid policies.
func New(policies ...*Rules) *ACL {
	a := &ACL{namespaces: grants{}, hostVolumes: grants{}, scopes: map[Scope]Level{}}
	for _, policy := range policies {
		a.namespaces.add(policy.Namespaces, namespaceWords)
		a.hostVolumes.add(policy.HostVolumes, hostVolumeWords)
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
	return a.management || holds(a.namespaces.on(namespace), anyOf)
}

// AllowsSomewhere reports whether some rule grants any of the capabilities.
func (a *ACL) AllowsSomewhere(anyOf ...Capability) bool {
	for _, granted := range a.namespaces {
		if holds(granted, anyOf) {
			return true
		}
	}
	return a.management
}

// Sees reports whether anything at all is granted in the namespace.
func (a *ACL) Sees(namespace string) bool { return a.Allows(namespace, namespaceWords.known...) }

// AllowsHostVolume reports whether the host volume may be mounted in that way.
func (a *ACL) AllowsHostVolume(name string, readOnly bool) bool {
	anyOf := []Capability{MountReadWrite}
	if readOnly {
		anyOf = append(anyOf, MountReadOnly)
	}
	return a.management || holds(a.hostVolumes.on(name), anyOf)
}

func holds(granted, anyOf []Capability) bool {
	return !slices.Contains(granted, deny) &&
		slices.ContainsFunc(anyOf, func(c Capability) bool { return slices.Contains(granted, c) })
}

// grants holds capabilities by the name or pattern that they were granted on.
type grants map[string][]Capability

func (g grants) add(rules []*Rule, words vocabulary) {
	for _, rule := range rules {
		granted := slices.Concat(g[rule.pattern()], words.shorthand[rule.Policy])
		for _, name := range rule.Capabilities {
			granted = append(granted, Capability(name))
		}
		g[rule.pattern()] = granted
	}
}

// on returns what the closest rules grant. Patterns that are equally close add up, so a deny among them wins.
func (g grants) on(name string) []Capability {
	if granted, ok := g[name]; ok {
		return granted
	}
	var closest []Capability
	longest := -1
	for pattern, granted := range g {
		switch length := len(pattern) - strings.Count(pattern, "*"); {
		case length < longest || !matches(pattern, name):
		case length > longest:
			closest, longest = granted, length
		default:
			closest = slices.Concat(closest, granted)
		}
	}
	return closest
}

func matches(pattern, name string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		var part string
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
