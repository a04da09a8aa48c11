package httpapi

import (
	"sync"

	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs"
)

const (
	maxRulesSize      = 64 << 10
	maxCachedPolicies = 1024
)

// parseRules reads a policy's text, in HCL1 or JSON.
func parseRules(rules string) (*acl.Rules, []string, error) {
	if len(rules) > maxRulesSize {
		return nil, nil, invalid("Rules is %d bytes long; the limit is %d", len(rules), maxRulesSize)
	}
	root, err := conf.Parse("Rules", []byte(rules))
	if err != nil {
		return nil, nil, err
	}
	if len(root.Fields) == 0 {
		return nil, nil, invalid("Rules is empty")
	}
	for i, field := range root.Fields {
		if field.Key == "namespace" && field.Block && len(field.Labels) == 0 {
			root.Fields[i].Labels = []string{structs.DefaultNamespace}
		}
	}
	var policy acl.Rules
	decoder := conf.Decoder{Inapplicable: map[string][]string{"": {"quota", "node_pool", "sentinel"}, "namespace": {"variables"}}}
	ignored, err := decoder.Decode(root, &policy)
	if err != nil {
		return nil, nil, err
	}
	idle, err := policy.Validate()
	return &policy, append(ignored, idle...), err
}

// policyCache saves parsing on every request. It is keyed by the text, so it is never out of date.
type policyCache struct {
	mu     sync.Mutex
	parsed map[string]*acl.Rules
}

func (c *policyCache) get(rules string) (*acl.Rules, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if policy, ok := c.parsed[rules]; ok {
		return policy, nil
	}
	policy, _, err := parseRules(rules)
	if err != nil {
		return nil, err
	}
	if c.parsed == nil || len(c.parsed) >= maxCachedPolicies {
		c.parsed = map[string]*acl.Rules{}
	}
	c.parsed[rules] = policy
	return policy, nil
}
