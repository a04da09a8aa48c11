package aclrules

import (
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

func TestNoRepeatReplacesADeny(t *testing.T) {
	for _, rules := range []string{
		`node { policy = "deny" } node { policy = "read" }`,
		`node { policy = "read" } node { policy = "DENY" } node { policy = "write" }`,
		`node { policy = "deny" policy = "read" }`,
		`agent { policy = "deny" } agent { policy = "read" }`,
		`operator { policy = "deny" } operator { policy = "read" }`,
		`plugin { policy = "deny" } plugin { policy = "read" }`,
		`{"node": [{"policy": "deny"}, {"policy": "read"}]}`,
		`{"node": {"policy": "deny"}, "node": {"policy": "read"}}`,
		`namespace "a" { policy = "deny" } namespace "a" { policy = "read" }`,
		`namespace "a" { policy = "deny" policy = "read" }`,
		`namespace "a" { policy = "deny" policy = "" capabilities = ["read-job"] }`,
		`namespace "a" { capabilities = ["list-jobs", "deny"] capabilities = ["read-job"] }`,
		`{"namespace": {"a": [{"policy": "deny"}, {"policy": "read"}]}}`,
		`host_volume "a" { policy = "deny" policy = "read" }`,
	} {
		given, _, err := Parse(rules)
		must.NoError(t, err)
		stored, err := ParseStored(rules)
		must.NoError(t, err)
		for _, rights := range []*acl.ACL{acl.New(given), acl.New(stored)} {
			test.False(t, rights.Sees("a") || rights.AllowsHostVolume("a", true), test.Sprint(rules))
			for _, scope := range []acl.Scope{acl.Node, acl.Agent, acl.Operator, acl.Plugin} {
				test.False(t, rights.Has(scope, acl.List), test.Sprint(rules))
			}
		}
	}
}

const team = "namespace \"team\" { policy = \"write\" }\n"

func TestADenyOfWhatPannierLacksIsRefusedButLocksNoStoredPolicyOut(t *testing.T) {
	for _, rules := range []string{
		team + `quota { policy = "deny" }`,
		team + `sentinel { policy = "Deny" }`,
	} {
		_, _, err := Parse(rules)
		test.ErrorContains(t, err, "would protect nothing", test.Sprint(rules))
		stored, err := ParseStored(rules)
		must.NoError(t, err)
		test.True(t, acl.New(stored).Allows("team", acl.SubmitJob), test.Sprint(rules))
	}
	_, _, err := Parse(`namespace "variables" { policy = "deny" }`)
	must.NoError(t, err)
}

func TestStoredNodePoolRulesKeepTheirDenies(t *testing.T) {
	for _, c := range []struct {
		rules                  string
		valid, finance, others bool
	}{
		{`node_pool "finance" { policy = "deny" }`, true, false, true},
		{`node_pool "fin*" { capabilities = ["read", "deny"] }`, true, false, true},
		{`node_pool "*" { policy = "deny" } node_pool "finance" { policy = "read" }`, true, true, false},
		{`node_pool = { "*" = { policy = "deny" }, finance = [{ policy = "read" }] }`, true, true, false},
		{`node_pool "finance" { policy = "write" }`, true, true, true},
		{`node_pool "finance" { polcy = "deny" }`, false, false, true},
		{`node_pool "finance" { policy = "deny" colour = "red" }`, false, false, true},
		{`node_pool = { finance = { capabilities = "deny" }, dev = { policy = "read" } }`, false, false, true},
		{`node_pool "finance" { policy = "list" }`, false, true, true},
		{`node_pool { policy = "read" }`, false, true, true},
		{`node_pool { policy = "deny" }`, false, false, false},
		{`node_pool { capabilities = ["deny"] }`, false, false, false},
		{`node_pool = "deny"`, false, false, false},
	} {
		_, _, err := Parse(team + c.rules)
		test.Eq(t, c.valid, err == nil, test.Sprint(c.rules, ": ", err))
		stored, err := ParseStored(team + c.rules)
		must.NoError(t, err)
		rights := acl.New(stored)
		test.Eq(t, []bool{true, c.finance, c.others},
			[]bool{rights.Allows("team", acl.SubmitJob), rights.AllowsNodePool("finance"), rights.AllowsNodePool("dev")}, test.Sprint(c.rules))
	}
}

func TestVariablesRulesInEachSpelling(t *testing.T) {
	everything, _, err := Parse(`namespace "*" { variables { path "*" { capabilities = ["read"] } } }`)
	must.NoError(t, err)
	reads := func(policy *acl.Rules, namespace string) bool {
		return acl.New(everything, policy).AllowsVariable(structs.VariableKey{Namespace: namespace, Path: "db/main"}, acl.ReadVariable)
	}
	for _, rules := range []string{
		team + `namespace "a" { variables { path "db/*" { capabilities = ["deny"] } } }`,
		team + `namespace "a" "variables" { path "*" { capabilities = ["read", "deny"] } }`,
		`{"namespace": [{"a": [{"variables": {"path": {"*": {"capabilities": ["deny"]}}}}]}]}`,
	} {
		policy, _, err := Parse(rules)
		must.NoError(t, err, must.Sprint(rules))
		must.False(t, reads(policy, "a"), must.Sprint(rules))
		must.True(t, reads(policy, "b"))
	}

	// Format 1 took any such block.
	mistaken := `namespace "team" { policy = "write" variables { path "db/*" { capabilities = ["deny", "reed"] } } }`
	_, _, err = Parse(mistaken)
	must.ErrorContains(t, err, `"reed"`)
	stored, err := ParseStored(mistaken)
	must.NoError(t, err)
	must.True(t, acl.New(stored).Allows("team", acl.SubmitJob))
	must.False(t, reads(stored, "team"))
}
