package acl

import (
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
	warnings, err := namespaces(&Rule{Capabilities: []string{"read-job", "dispatch-job"}}).Validate()
	must.NoError(t, err)
	must.Eq(t, []string{`namespace "default": Pannier has no use for dispatch-job`}, warnings)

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
