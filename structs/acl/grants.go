package acl

import (
	"slices"
	"strings"
)

// grants is what all of a bearer's policies say of one kind of named thing.
type grants struct {
	// byPattern holds what the rules that do not deny grant on a name or pattern.
	byPattern map[string][]Capability
	denials   []denial
}

// A denial is a rule that denies.
type denial struct {
	pattern string
	// policy is the rules of its kind that it was written among.
	policy []*Rule
}

// add takes the rules of one policy.
func (g *grants) add(rules []*Rule, words vocabulary) {
	for _, rule := range rules {
		if rule.denies() {
			g.denials = append(g.denials, denial{rule.pattern(), rules})
			continue
		}
		granted := slices.Concat(g.byPattern[rule.pattern()], words.shorthand[rule.Policy])
		for _, name := range rule.Capabilities {
			granted = append(granted, Capability(name))
		}
		if g.byPattern == nil {
			g.byPattern = map[string][]Capability{}
		}
		g.byPattern[rule.pattern()] = granted
	}
}

func (g *grants) allows(name string, anyOf []Capability) bool {
	granted := g.on(name)
	return slices.ContainsFunc(anyOf, func(c Capability) bool { return slices.Contains(granted, c) }) && !g.denies(name)
}

// on returns what the closest rules grant. Patterns that are equally close add up.
func (g *grants) on(name string) []Capability {
	if granted, ok := g.byPattern[name]; ok {
		return granted
	}
	var closest []Capability
	longest := -1
	for pattern, granted := range g.byPattern {
		switch length := fixedLength(pattern); {
		case length < longest || !matches(pattern, name):
		case length > longest:
			closest, longest = granted, length
		default:
			closest = slices.Concat(closest, granted)
		}
	}
	return closest
}

func (g *grants) denies(name string) bool {
	return slices.ContainsFunc(g.denials, func(d denial) bool { return g.holds(d, name) })
}

// holds reports whether the denial covers the name, and no rule makes an exception of it.
func (g *grants) holds(d denial, name string) bool {
	if !matches(d.pattern, name) {
		return false
	}
	// One pattern matches the text of another if it matches all that the other does.
	excepts := func(pattern string) bool {
		closer := fixedLength(pattern) > fixedLength(d.pattern) || pattern == name && pattern != d.pattern
		return closer && matches(pattern, name) && matches(d.pattern, pattern)
	}
	if fixedLength(d.pattern) > 0 {
		return !slices.ContainsFunc(d.policy, func(r *Rule) bool { return !r.denies() && excepts(r.pattern()) })
	}
	// Policies end in a deny of * to say "and nothing else". Two such on one token must not cancel each other.
	for pattern := range g.byPattern {
		if excepts(pattern) {
			return false
		}
	}
	return true
}

func fixedLength(pattern string) int { return len(pattern) - strings.Count(pattern, "*") }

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
