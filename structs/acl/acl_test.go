package acl

import (
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

func namespaces(rules ...*Rule) *Rules { return &Rules{Namespaces: rules} }

func TestNothingIsAllowedUnlessGranted(t *testing.T) {
	for _, a := range []*ACL{{}, New(), New(&Rules{})} {
		must.False(t, a.Allows("default", namespaceWords.known...))
		must.False(t, a.AllowsSomewhere(namespaceWords.known...))
		must.False(t, a.AllowsHostVolume("data", true))
		must.False(t, a.Has(Node, List))
		must.False(t, a.IsManagement())
	}
}

func TestShorthands(t *testing.T) {
	a := New(namespaces(&Rule{Policy: "read"}, &Rule{Name: "prod", Policy: "write"}))
	must.True(t, a.Allows("default", ReadVolume))
	must.False(t, a.Allows("default", WriteVolume, MountVolume, SubmitJob, ReadLogs))
	must.True(t, a.Allows("prod", WriteVolume))
	must.False(t, a.Allows("prod", RegisterPlugin, AdoptVolume))
	must.False(t, a.Sees("other"))
}

func TestClosestRuleDecides(t *testing.T) {
	a := New(namespaces(
		&Rule{Name: "*", Policy: "write"},
		&Rule{Name: "prod-*", Policy: "read"},
		&Rule{Name: "prod-db", Policy: "deny"},
		&Rule{Name: "prod-*-tmp", Policy: "write"},
		&Rule{Name: "*-keys", Policy: "deny"},
		&Rule{Name: "empty"},
	))
	for namespace, want := range map[string][2]bool{
		"dev":        {true, true},
		"prod-web":   {true, false},
		"prod-db":    {false, false},
		"prod-a-tmp": {true, true},
		"prod-tmp":   {true, false},
		"prod-keys":  {false, false},
		"empty":      {false, false},
	} {
		must.Eq(t, want, [2]bool{a.Allows(namespace, ReadJob), a.Allows(namespace, SubmitJob)}, must.Sprint(namespace))
	}
}

func TestDenyBeatsAGrantInAnotherPolicy(t *testing.T) {
	grant := &Rules{Namespaces: []*Rule{{Policy: "write"}}, Node: &ScopeRule{"write"}, Plugin: &PluginRule{"read"}}
	refuse := &Rules{Namespaces: []*Rule{{Capabilities: []string{"deny"}}}, Node: &ScopeRule{"deny"}}
	for _, a := range []*ACL{New(grant, refuse), New(refuse, grant)} {
		must.False(t, a.Sees("default"))
		must.False(t, a.AllowsSomewhere(ReadJob))
		must.False(t, a.Has(Node, Read))
		must.True(t, a.Has(Plugin, List))
		must.False(t, a.Has(Plugin, Write))
	}
}

func TestHostVolumes(t *testing.T) {
	a := New(&Rules{HostVolumes: []*Rule{{Name: "*", Policy: "read"}, {Name: "scratch", Policy: "write"}}})
	must.True(t, a.AllowsHostVolume("certs", true))
	must.False(t, a.AllowsHostVolume("certs", false))
	must.True(t, a.AllowsHostVolume("scratch", false))
}

func TestValidate(t *testing.T) {
	warnings, err := namespaces(&Rule{Capabilities: []string{"read-job", "sentinel-override"}}).Validate()
	must.NoError(t, err)
	must.Eq(t, []string{`namespace "default": Pannier has no use for sentinel-override`}, warnings)

	for word, policy := range map[string]*Rules{
		"csi-write":    namespaces(&Rule{Capabilities: []string{"csi-write"}}),
		"slash":        namespaces(&Rule{Name: "a/b"}),
		"needs a name": {HostVolumes: []*Rule{{Policy: "read"}}},
		"scale":        {HostVolumes: []*Rule{{Name: "a", Policy: "scale"}}},
	} {
		_, err := policy.Validate()
		must.ErrorContains(t, err, word)
		must.Eq(t, errs.Invalid, errs.ClassOf(err))
	}
}

func TestOnlyWriteGrantsExecAndFilesAndNoShorthandGrantsTheNode(t *testing.T) {
	read, write := New(namespaces(&Rule{Policy: "read"})), New(namespaces(&Rule{Policy: "write"}))
	must.False(t, read.Allows("default", AllocExec, AllocNodeExec, ReadFS, ReadLogs))
	must.True(t, write.Allows("default", AllocExec))
	must.True(t, write.Allows("default", ReadFS))
	must.False(t, write.Allows("default", AllocNodeExec))
}

func TestOnlyAnExceptionLiftsADeny(t *testing.T) {
	denied := func(name string) *Rule { return &Rule{Name: name, Policy: Deny} }
	granted := func(name string) *Rule { return &Rule{Name: name, Policy: "write"} }
	for name, c := range map[string]struct {
		policies [][]*Rule
		allowed  bool
	}{
		"a longer pattern that overlaps":      {[][]*Rule{{denied("*-keys"), granted("production-*")}}, false},
		"the same pattern, spelt otherwise":   {[][]*Rule{{denied("prod*"), granted("prod**")}}, false},
		"a pattern that is no longer":         {[][]*Rule{{denied("*prod*"), granted("prod*")}}, false},
		"a wider pattern":                     {[][]*Rule{{denied("prod*"), granted("*")}}, false},
		"a name in another policy":            {[][]*Rule{{denied("prod*")}, {granted("production-keys")}}, false},
		"a pattern in another policy":         {[][]*Rule{{denied("prod*")}, {granted("production-*")}}, false},
		"an exception for another name":       {[][]*Rule{{denied("prod*"), granted("prod-web")}, {granted("*")}}, false},
		"an exception to only one of two":     {[][]*Rule{{denied("prod*"), granted("production-keys")}, {denied("*-keys")}}, false},
		"all denied, and all granted":         {[][]*Rule{{denied("*")}, {granted("*")}}, false},
		"a name in its own policy":            {[][]*Rule{{denied("prod*"), granted("production-keys")}}, true},
		"a narrower pattern in its own":       {[][]*Rule{{denied("prod*"), granted("prod*-keys")}}, true},
		"an empty exception, granted by more": {[][]*Rule{{denied("prod*"), {Name: "production-keys"}}, {granted("production-keys")}}, true},
		"two teams that each deny the rest":   {[][]*Rule{{denied("*"), granted("dev")}, {denied("*"), granted("production-keys")}}, true},
	} {
		var policies []*Rules
		for _, rules := range c.policies {
			policies = append(policies, &Rules{Namespaces: rules, HostVolumes: rules, NodePools: rules})
		}
		for range 2 {
			a := New(policies...)
			must.Eq(t, c.allowed, a.Allows("production-keys", SubmitJob), must.Sprint(name))
			must.Eq(t, c.allowed, a.AllowsHostVolume("production-keys", false), must.Sprint(name))
			must.Eq(t, c.allowed, a.AllowsNodePool("production-keys"), must.Sprint(name))
			slices.Reverse(policies)
		}
	}
	must.False(t, New(namespaces(denied("prod*")), namespaces(granted("prod-web"))).AllowsSomewhere(ReadJob))
}
