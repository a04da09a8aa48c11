package acl

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func onPath(namespace, path string, capabilities ...string) *Rules {
	return namespaces(&Rule{Name: namespace, Variables: &VariableRules{Paths: []*PathRule{{Path: path, Capabilities: capabilities}}}})
}

func may(a *ACL, wanted Capability, namespace, path string) bool {
	return a.AllowsVariable(structs.VariableKey{Namespace: namespace, Path: path}, wanted)
}

func TestVariablesNeedARuleOfTheirOwn(t *testing.T) {
	must.False(t, may(New(namespaces(&Rule{Policy: "write"})), ListVariable, "default", "a"))
	a := New(onPath("prod*", "db/*", "write"))
	must.True(t, may(a, WriteVariable, "production", "db/a/b") && may(a, ListVariable, "prod", "db/a"))
	must.False(t, may(a, ReadVariable, "prod", "db/a") || may(a, DestroyVariable, "prod", "db/a"))
	must.False(t, may(a, WriteVariable, "prod", "x/db/a") || may(a, WriteVariable, "dev", "db/a"))
	must.False(t, may(New(onPath("prod", "*", "read"), namespaces(&Rule{Name: "prod", Policy: Deny})), ReadVariable, "prod", "a"))
}

func TestATaskReadsWhatIsItsOwn(t *testing.T) {
	task := Task{Workload: Workload{Namespace: "team", JobID: "app", Group: "web", Task: "server"}, Groups: []string{"web", "db"}, Tasks: []string{"server", "proxy"}}
	a := ForTask(task)
	for path, want := range map[string]bool{
		"nomad/jobs": true, "nomad/jobs/app": true, "nomad/jobs/app/tls": true, "nomad/jobs/app/web": true, "nomad/jobs/app/web/tls": true,
		"nomad/jobs/app/web/server": true, "nomad/jobs/app/web/server/tls": true, "consul/a": true,
		"nomad/jobs/apple": false, "nomad/jobs/other": false, "nomad/jobs/app/db": false, "nomad/jobs/app/db/server": false,
		"nomad/jobs/app/web/proxy": false, "nomad/jobs/app/web/proxy/tls": false, "shared": false, "consulate": false,
	} {
		must.Eq(t, want, may(a, ReadVariable, "team", path), must.Sprint(path))
		must.Eq(t, want, may(a, ListVariable, "team", path), must.Sprint(path))
		must.False(t, may(a, ReadVariable, "other", path) || may(a, WriteVariable, "team", path) || may(a, DestroyVariable, "team", path))
	}
	must.True(t, a.Allows("team", ReadService) && a.AllowsSomewhere(ReadService))
	must.False(t, a.Allows("other", ReadService) || a.AllowsSomewhere(ReadJob))

	granted := ForTask(task, onPath("team", "shared", "read"), onPath("team", "consul/*", Deny))
	must.True(t, may(granted, ReadVariable, "team", "shared"))
	must.False(t, may(granted, ReadVariable, "team", "consul/a"))
}
