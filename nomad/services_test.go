package nomad_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/parse/aclrules"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A tenant is a node with one allocation, whose task has its default identity, and another node with none.
type tenant struct {
	*nomad.Server
	t           *testing.T
	own, others *bareNode
	alloc       *workload.Allocation
	task        string
}

func newTenant(t *testing.T) *tenant {
	t.Parallel()
	s := nomadtest.Server(t, func(c *nomad.Config) { c.ParsePolicy = aclrules.ParseStored })
	w := &tenant{Server: s, t: t, own: dialAs(t, s, wire.Identity{Node: "n", Secret: "s"}, nil)}
	info := idleNode().Info
	info.Features = []structs.Feature{structs.FeatureIdentity}
	must.NoError(t, errorOf(wire.Register.Call(t.Context(), w.own.link, &wire.RegisterRequest{Identity: w.own.Identity, Info: info})))
	job := plainJob("mine", 1)
	task := job.Groups[0].Tasks[0]
	task.Identities = []workload.Identity{{Name: workload.DefaultIdentity, Env: true}, {Name: "cloud", Audience: []string{"cloud"}}}
	w.alloc, w.task, w.others = placeJob(t, s, job), task.Name, registerBare(t, s, "other", nil)
	return w
}

func (w *tenant) end() {
	must.NoError(w.t, errorOf(w.Jobs.Stop(w.t.Context(), w.alloc.JobKey(), false)))
	commitAll(w.t, w.Server, &state.Report{Node: w.own.Node, Allocs: []workload.AllocUpdate{{ID: w.alloc.ID, Status: workload.AllocComplete}}})
}

func TestOnlyNewsOfANodesOwnServicesReachesTheLog(t *testing.T) {
	w := newTenant(t)
	var changes []*state.Changes
	instances := make([]structs.Instance, 200)
	for i := range instances {
		instances[i] = structs.Instance{ID: fmt.Sprint(i), Name: fmt.Sprint("web-", i%2), Address: "192.0.2.1", Status: structs.CheckPassing}
	}
	report := func(from *bareNode) (written int) {
		changes = nil
		mark(t, w.Server, "before") // an earlier entry is in the state before its subscribers have heard of it
		cancel := w.Cluster().Subscribe(func(c *state.Changes) { changes = append(changes, c) })
		request := &wire.ServicesRequest{Identity: from.Identity, Reports: []structs.ServiceReport{{Alloc: w.alloc.ID, Instances: instances}}}
		must.NoError(t, errorOf(wire.ReportServices.Call(t.Context(), from.link, request)))
		mark(t, w.Server, "mark")
		cancel()
		for _, c := range changes {
			if written += len(c.Services); len(c.Services) > 0 {
				must.SliceEmpty(t, c.Allocs)
			}
		}
		return written
	}
	must.Eq(t, 0, report(w.others))
	must.Eq(t, 200, report(w.own))
	must.Eq(t, 0, report(w.own))
	instances[0].Status = structs.CheckCritical
	must.Eq(t, 1, report(w.own))
	found, err := wire.HostWatch.Watch(w.others.link, w.others.Identity, wire.WatchKey{Namespace: "default", Name: "WEB-0"}).Next(t.Context())
	must.NoError(t, err)
	must.Len(t, 99, *found)

	must.NoError(t, errorOf(w.Jobs.Stop(t.Context(), w.alloc.JobKey(), false)))
	nomadtest.Await(t, "the stop", func() bool { return w.Cluster().Snapshot().Alloc(w.alloc.ID).Stopped })
	must.Eq(t, 0, report(w.own))
	must.SliceEmpty(t, w.Cluster().Snapshot().ServiceSummaries("default"))
}

func TestANodeGetsOnlyTheVariablesOfItsTasks(t *testing.T) {
	w := newTenant(t)
	for _, path := range []string{"nomad/jobs/mine", "nomad/jobs/theirs", "shared"} {
		must.NoError(t, errorOf(w.Variables.Put(t.Context(), &structs.Variable{Namespace: "default", Path: path, Items: structs.Secrets{"k": "clear"}}, nil)))
		must.True(t, structs.IsSealed(w.Cluster().Snapshot().Variable(structs.VariableKey{Namespace: "default", Path: path}).Items["k"]))
	}
	key := func(path string) wire.WatchKey {
		return wire.WatchKey{Namespace: "default", Name: path, Alloc: w.alloc.ID, Task: w.task}
	}
	read := func(from *bareNode, path string) error {
		v, err := wire.VariableWatch.Watch(from.link, from.Identity, key(path)).Next(t.Context())
		must.True(t, err != nil || v.Items["k"] == "clear")
		return err
	}
	must.NoError(t, read(w.own, "nomad/jobs/mine"))
	mustFailWith(t, errs.Denied, read(w.others, "nomad/jobs/mine"))
	mustFailWith(t, errs.Denied, read(w.own, "nomad/jobs/theirs"))
	listed, err := wire.VariablesWatch.Watch(w.own.link, w.own.Identity, key("")).Next(t.Context())
	must.NoError(t, err)
	must.Len(t, 1, *listed)
	must.MapEmpty(t, (*listed)[0].Items)

	attach := func(to acl.Workload) {
		commitAll(t, w.Server, &state.PutPolicy{Policy: acl.Policy{Name: "p", Workload: &to, Rules: `namespace "default" { variables { path "shared" { capabilities = ["read"] } } }`}})
	}
	attach(acl.Workload{Namespace: "default", JobID: "mine", Group: "another"})
	mustFailWith(t, errs.Denied, read(w.own, "shared"))
	attach(acl.Workload{Namespace: "default", JobID: "mine"})
	must.NoError(t, read(w.own, "shared"))
	w.end()
	mustFailWith(t, errs.Denied, read(w.own, "nomad/jobs/mine"))
}

func TestAnIdentityLastsAsLongAsItsAllocation(t *testing.T) {
	w := newTenant(t)
	sign := func(from *bareNode, name string) (*wire.SignReply, error) {
		return wire.SignIdentity.Call(t.Context(), from.link, &wire.SignRequest{Identity: from.Identity, Alloc: w.alloc.ID, Task: w.task, Name: name})
	}
	mustFailWith(t, errs.Denied, errorOf(sign(w.others, "default")))
	mustFailWith(t, errs.Denied, errorOf(sign(w.own, workload.VaultIdentity)))
	foreign, err := sign(w.own, "cloud")
	must.NoError(t, err)
	mustFailWith(t, errs.Denied, errorOf(w.Identity.Verify(foreign.Token)))
	own, err := sign(w.own, "default")
	must.NoError(t, err)

	rotate := func(times int) int {
		for range times {
			must.NoError(t, w.Identity.Rotate(t.Context()))
		}
		return len(slices.Collect(w.Cluster().Snapshot().SigningKeys()))
	}
	must.Eq(t, 3, rotate(2))
	claims, err := w.Identity.Verify(own.Token)
	must.NoError(t, err)
	must.Eq(t, "global:default:mine:"+w.alloc.GroupName+":"+w.task+":default", claims.Subject)
	w.end()
	mustFailWith(t, errs.Denied, errorOf(w.Cluster().Snapshot().TaskRights(claims.Alloc, claims.Task, nil)))
	mustFailWith(t, errs.Denied, errorOf(sign(w.own, "default")))
	must.Eq(t, 2, rotate(1))
}
