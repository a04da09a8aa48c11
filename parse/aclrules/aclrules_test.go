package aclrules

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/acl"
)

func TestRulesAsNomadUsersWriteThem(t *testing.T) {
	for _, rules := range []string{
		"namespace {\n  policy = \"read\"\n}\nplugin { policy = \"list\" }",
		"\ufeffnamespace \"def*\" {\r\n capabilities = [\"read-job\",]\r\n}\r\nplugin = { policy = \"LIST\" }",
		`{"namespace": {"default": {"policy": "read"}}, "plugin": {"policy": "list"}}`,
		`{"namespace": [{"default": [{"policy": "read"}]}], "plugin": [{"policy": "list"}]}`,
	} {
		policy, warnings, err := Parse(rules)
		must.NoError(t, err)
		must.SliceEmpty(t, warnings)
		rights := acl.New(policy)
		must.True(t, rights.Allows("default", acl.ReadJob) && rights.Has(acl.Plugin, acl.List), must.Sprint(rules))
		must.False(t, rights.Allows("default", acl.SubmitJob) || rights.Has(acl.Plugin, acl.Read), must.Sprint(rules))
	}
	_, warnings, err := Parse("quota { policy = \"read\" }\nnamespace \"a\" { variables { path \"*\" { capabilities = [\"read\"] } } }")
	must.NoError(t, err)
	must.Len(t, 1, warnings)

	for rules, words := range map[string]string{
		"":                                     "empty",
		`nodes { policy = "read" }`:            `did you mean "node"`,
		"\nnode { policy = \"reed\" }":         "Rules:2",
		`namespace "a" { capabilities = [1] }`: "capability",
	} {
		_, _, err := Parse(rules)
		must.ErrorContains(t, err, words)
	}
}
