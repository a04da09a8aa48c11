package rest

import (
	"sync"

	"github.com/pannier-io/pannier/parse/aclrules"
	"github.com/pannier-io/pannier/structs/acl"
)

const maxCachedPolicies = 1024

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
	policy, err := aclrules.ParseStored(rules)
	if err != nil {
		return nil, err
	}
	if c.parsed == nil || len(c.parsed) >= maxCachedPolicies {
		c.parsed = map[string]*acl.Rules{}
	}
	c.parsed[rules] = policy
	return policy, nil
}
