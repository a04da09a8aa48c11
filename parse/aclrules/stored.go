package aclrules

import (
	"slices"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/acl"
)

// ParseStored reads a policy from the state. Format 1 stored node_pool and variables blocks unread, and denies that
// Parse refuses. To refuse those now would take every right from the policy's tokens.
func ParseStored(rules string) (*acl.Rules, error) {
	root, err := parse(rules)
	if err != nil {
		return nil, err
	}
	var others []conf.Field
	var pools []*acl.Rule
	for _, field := range root.Fields {
		if field.Key != "node_pool" {
			others = append(others, field)
			continue
		}
		for _, rule := range eachRule(field) {
			pools = append(pools, storedPoolRules(rule)...)
		}
	}
	policy, _, err := decode(others...)
	if err != nil {
		if policy, err = withoutVariables(others); err != nil {
			return nil, err
		}
	}
	policy.NodePools = pools
	return policy, nil
}

// storedPoolRules keeps only the deny of a rule that has a mistake. With no name, that is of every pool.
func storedPoolRules(rule conf.Field) []*acl.Rule {
	switch policy, _, err := decode(rule); {
	case err == nil:
		return policy.NodePools
	case !saysDeny(rule.Value):
		return nil
	case len(rule.Labels) == 0 || rule.Labels[0] == "":
		return []*acl.Rule{{Name: "*", Policy: acl.Deny}}
	}
	return []*acl.Rule{{Name: rule.Labels[0], Policy: acl.Deny}}
}

// withoutVariables is for a policy with a mistake in those blocks. If any of them denies, it denies all of its namespaces' variables.
func withoutVariables(fields []conf.Field) (*acl.Rules, error) {
	var kept []conf.Field
	denies := false
	for _, field := range fields {
		if field.Key != "namespace" {
			kept = append(kept, field)
			continue
		}
		for _, rule := range eachRule(field) {
			keys := slices.DeleteFunc(keysOf(rule), func(key conf.Field) bool {
				denies = denies || key.Key == "variables" && saysDeny(key.Value)
				return key.Key == "variables"
			})
			rule.Labels, rule.Value = rule.Labels[:min(len(rule.Labels), 1)], &conf.Value{Kind: conf.Object, Fields: keys}
			kept = append(kept, rule)
		}
	}
	policy, _, err := decode(kept...)
	if err == nil && denies {
		for _, rule := range policy.Namespaces {
			rule.Variables = &acl.VariableRules{Paths: []*acl.PathRule{{Path: "*", Capabilities: []string{acl.Deny}}}}
		}
	}
	return policy, err
}
