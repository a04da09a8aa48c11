package taskenv

import (
	"encoding/json"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func example() Env {
	task := &workload.Task{
		Name: "db", Meta: map[string]string{"tier": "task"}, Resources: workload.Resources{CPU: 100, MemoryMB: 64},
		Env: map[string]string{"URL": "${NOMAD_ADDR_my-http}/${meta.rack}/${USER}", "PATH": "/opt:${PATH}", "USER": "from env"},
	}
	job := &workload.Job{
		Name: "Shop", Meta: map[string]string{"tier": "job", "home": "${node.datacenter}"},
		Groups: []*workload.Group{{Name: "data", Tasks: []*workload.Task{task}}},
	}
	return New(Facts{
		Node: &structs.Node{Info: structs.NodeInfo{Datacenter: "dc2", Meta: map[string]string{"rack": "r1"}}}, Region: "global", Task: task,
		Alloc: &workload.Allocation{
			ID: "0123456789", Namespace: "team", JobID: "shop", GroupName: "data", Index: 2, Job: job,
			Ports: []workload.AssignedPort{{Label: "my-http", Value: 20001, To: 80, HostIP: "::1"}, {Label: "same", Value: 20002, To: -1}},
		},
		Inherited: []string{"PATH=/bin", "NOMAD_NAMESPACE=agent's"},
		Templated: map[string]string{"USER": "from template"},
	})
}

func TestTheEnvironment(t *testing.T) {
	vars := example().Vars
	for name, want := range map[string]string{
		"NOMAD_ALLOC_NAME": "shop.data[2]", "NOMAD_ALLOC_INDEX": "2", "NOMAD_SHORT_ALLOC_ID": "01234567", "NOMAD_JOB_NAME": "Shop",
		"NOMAD_NAMESPACE": "team", "NOMAD_DC": "dc2", "NOMAD_REGION": "global", "NOMAD_MEMORY_LIMIT": "64",
		"NOMAD_META_tier": "task", "NOMAD_META_HOME": "dc2",
		"NOMAD_PORT_my_http": "80", "NOMAD_HOST_PORT_my-http": "20001", "NOMAD_PORT_same": "20002",
		"URL": "[::1]:20001/r1/from template", "PATH": "/opt:/bin", "USER": "from template",
	} {
		must.Eq(t, want, vars[name], must.Sprint(name))
	}
}

func TestWhatIsNotKnownIsLeftForTheShell(t *testing.T) {
	got, err := example().ReplaceJSON(json.RawMessage(`{"args":["${i} $NOMAD_DC ${X:-${NOMAD_DC}} ${attr.none} ${"],"big":9007199254740993,"labels":{"${NOMAD_DC}":true}}`))
	must.NoError(t, err)
	must.Eq(t, `{"args":["${i} $NOMAD_DC ${X:-dc2} ${attr.none} ${"],"big":9007199254740993,"labels":{"dc2":true}}`, string(got))
}

func TestEverySpellingOfAReferenceIsReplaced(t *testing.T) {
	got := example().Replace(`${node.region} ${ NOMAD_DC } ${env["NOMAD_PORT_my-http"]} ${meta["rack"]} ${env["none"]} ${a["rack"]}`)
	must.Eq(t, `global dc2 80 r1 ${env["none"]} ${a["rack"]}`, got)
}

// Servers have a list of their own, by which they refuse a mistyped name.
func TestEveryVariableIsAcceptedInAPath(t *testing.T) {
	for name := range example().Vars {
		task := &workload.Task{
			Name: "db", Driver: workload.DriverExec, Config: json.RawMessage(`{"command":"a","work_dir":"/${` + name + `}"}`),
			Resources: workload.Resources{CPU: 100, MemoryMB: 64}, Logs: workload.LogPolicy{Disabled: true}, Restart: workload.RestartPolicy{Mode: workload.RestartFail},
		}
		group := &workload.Group{Name: "data", Tasks: []*workload.Task{task}, Ports: []workload.Port{{Label: "my-http"}, {Label: "same"}}}
		job := &workload.Job{
			Namespace: "team", ID: "shop", Name: "Shop", Type: workload.JobService, Priority: 50, Datacenters: []string{"*"}, Groups: []*workload.Group{group},
		}
		must.NoError(t, job.Validate())
	}
}

func TestWhatATaskInherits(t *testing.T) {
	agents := []string{"PATH=/bin", "PATHS=x", "LC_TIME=C", "HCLOUD_TOKEN=x", "https_proxy=x", "NOMAD_TOKEN=x", "XDG_CACHE_HOME=x"}
	must.Eq(t, []string{"PATH=/bin", "LC_TIME=C"}, Inheritance{}.Filter(agents, true))
	must.Eq(t, agents[:5], Inheritance{}.Filter(agents, false))

	chosen := Inheritance{Allow: []string{"https_proxy", "XDG_*", "HCLOUD_TOKEN"}, Deny: []string{"HCLOUD_*", "LC_TIME"}}
	must.Eq(t, []string{"PATH=/bin", "https_proxy=x", "XDG_CACHE_HOME=x"}, chosen.Filter(agents, true))
	must.Eq(t, []string{"PATH=/bin", "PATHS=x", "https_proxy=x", "XDG_CACHE_HOME=x"}, chosen.Filter(agents, false))
	must.Eq(t, []string{"PATH=/bin", "PATHS=x", "https_proxy=x"}, Inheritance{Deny: []string{"*_TOKEN", "L*_T*E"}}.Filter(agents, false))
}
