package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	testPlugin = "disks"
	namespace  = structs.DefaultNamespace
	gib        = 1 << 30
)

// A world is a real store and a real runner on a fake clock. The test plays the
// nodes and the provider. After every step the world checks that no wake-up was lost.
type world struct {
	t      testing.TB
	store  *state.Store
	runner *Runner
	stop   func()

	mu    sync.Mutex
	index uint64
	// plans are those that were applied, and refusals the scheduler's entries that were not.
	plans    []*state.Plan
	refusals int
	// snapshots counts the times that the runner has looked at the state.
	snapshots int
	// beforeCommit, if set, runs once between a round's snapshot and its commit.
	beforeCommit func()
	evals        int
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, store: state.NewStore()}
	_, err := w.store.Apply(0, time.Time{}, &state.RaiseFormat{Format: state.Format, ClusterID: "cluster"})
	must.NoError(t, err)
	w.runner = NewRunner(Config{Snapshot: w.runnerSnapshot, Commit: w.commit, Now: time.Now, Logger: hclog.NewNullLogger()})
	return w
}

// inWorld runs the test with a leader, and with nodes of these names that have the plugin in their agent files.
func inWorld(t *testing.T, nodes []string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.lead()
		defer func() { w.stop() }()
		for _, name := range nodes {
			w.join(name)
		}
		test(w)
	})
}

func (w *world) lead() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.runner.Run(ctx) })
	w.stop = func() { cancel(); running.Wait() }
	w.settle()
}

func (w *world) runnerSnapshot() *state.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.snapshots++
	return w.store.Snapshot()
}

func (w *world) commit(_ context.Context, cmd state.Command) error {
	w.mu.Lock()
	race := w.beforeCommit
	w.beforeCommit = nil
	w.mu.Unlock()
	if race != nil {
		race()
	}
	err := w.try(cmd)
	w.mu.Lock()
	defer w.mu.Unlock()
	if plan, ok := cmd.(*state.Plan); err != nil {
		w.refusals++
	} else if ok {
		w.plans = append(w.plans, plan)
	}
	return err
}

// try applies the command as it would come out of the log.
func (w *world) try(cmd state.Command) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry, err := state.Encode(state.Format, time.Now(), cmd)
	if err != nil {
		return err
	}
	now, decoded, err := state.Decode(entry)
	if err != nil {
		return err
	}
	w.index++
	changes, err := w.store.Apply(w.index, now, decoded)
	if err == nil {
		w.runner.Notify(changes)
	}
	return err
}

// write applies commands with no pause for the runner.
func (w *world) write(cmds ...state.Command) {
	w.t.Helper()
	for _, cmd := range cmds {
		must.NoError(w.t, w.try(cmd))
	}
}

func (w *world) apply(cmds ...state.Command) {
	w.t.Helper()
	w.write(cmds...)
	w.settle()
}

func (w *world) settle() {
	w.t.Helper()
	synctest.Wait()
	snap := w.snap()
	for job := range snap.Jobs(state.Page{}) {
		plan, _ := Plan(snap, job.Key(), time.Now(), [32]byte{})
		if plan != nil && !stillFull(snap, plan) {
			words, _ := json.Marshal(plan)
			w.t.Fatalf("job %s has work left, and nothing woke it: %s\n%q", job.ID, words, w.summary(job.ID).Waiting)
		}
	}
	for node := range snap.DrainingNodes() {
		must.False(w.t, drained(snap, node), must.Sprintf("the drain of %s is done, and nothing ended it", node.ID))
	}
}

// stillFull reports whether the plan only says that full nodes have filled up in another way, which wakes nobody.
func stillFull(snap *state.Snapshot, plan *state.Plan) bool {
	rest := *plan
	rest.Evals = nil
	if !rest.Empty() || len(plan.Evals) != 1 {
		return false
	}
	before, after := snap.Eval(plan.Evals[0].ID), plan.Evals[0]
	return before != nil && maps.EqualFunc(before.Unplaced, after.Unplaced, func(a, b *workload.Unplaced) bool {
		return a.Count == b.Count && len(a.Exhausted) > 0 && len(b.Exhausted) > 0
	})
}

func (w *world) pass(d time.Duration) {
	w.t.Helper()
	// A timer orders nothing, so the lock puts what the test has read before what the runner writes next.
	w.mu.Lock()
	wake := time.After(d)
	w.mu.Unlock()
	<-wake
	w.settle()
}

func (w *world) snap() *state.Snapshot { return w.store.Snapshot() }

type nodeOption func(*state.RegisterNode)

func monolith(name string, alloc structs.AllocID) []*structs.PluginInstance {
	return []*structs.PluginInstance{
		{Plugin: testPlugin, Role: structs.PluginController, Alloc: alloc, Healthy: true,
			Controller: &structs.ControllerInfo{CreateDelete: true, Attach: true, Expand: true, Topology: true}},
		{Plugin: testPlugin, Role: structs.PluginNode, Alloc: alloc, Healthy: true,
			NodeInfo: &structs.NodePluginInfo{ExternalNodeID: "i-" + name, NeedsController: true}},
	}
}

func registration(name string, options ...nodeOption) *state.RegisterNode {
	cmd := &state.RegisterNode{Node: structs.NodeID(name), Plugins: monolith(name, ""), Info: structs.NodeInfo{
		Name: name, Datacenter: "dc1", Address: "192.0.2.1",
		Total:   structs.NodeResources{CPU: 4000, MemoryMB: 4096, DiskMB: 100000},
		Drivers: map[string]structs.DriverInfo{workload.DriverExec: {Detected: true, Healthy: true}},
	}}
	for _, option := range options {
		option(cmd)
	}
	return cmd
}

func (w *world) join(name string, options ...nodeOption) {
	w.t.Helper()
	w.apply(registration(name, options...))
}

func noPlugin(n *state.RegisterNode) { n.Plugins = nil }

func at(topology structs.Topology) nodeOption {
	return func(n *state.RegisterNode) { n.Plugins[1].NodeInfo.Topology = topology }
}

func zone(name string) structs.Topology { return structs.Topology{"zone": name} }

func meta(key, value string) nodeOption {
	return func(n *state.RegisterNode) { n.Info.Meta = map[string]string{key: value} }
}

func capability(mode structs.AccessMode) structs.Capability {
	return structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem}
}

func volumeKey(id string) structs.VolumeKey { return structs.VolumeKey{Namespace: namespace, ID: id} }

func registerVolume(id string, edits ...func(*structs.VolumeSpec)) *state.PutVolume {
	spec := structs.VolumeSpec{Namespace: namespace, ID: id, Settings: structs.VolumeSettings{Plugin: testPlugin}}
	for _, mode := range structs.AccessModes {
		spec.Capabilities = append(spec.Capabilities, capability(mode))
	}
	for _, edit := range edits {
		edit(&spec)
	}
	return &state.PutVolume{Order: structs.VolumeOrder{Spec: spec}}
}

func (w *world) volumes(ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		w.apply(registerVolume(id))
	}
}

type jobOption func(*workload.Job, *workload.Group)

const minHealthy = 10 * time.Second

func newJob(id string, options ...jobOption) *workload.Job {
	pace := workload.RollPolicy{MaxParallel: 1, MinHealthyTime: minHealthy, HealthyDeadline: 5 * time.Minute}
	group := &workload.Group{
		Name: "main", Count: 1, Update: pace, Migrate: pace,
		Reschedule: workload.ReschedulePolicy{Unlimited: true, Delay: 30 * time.Second, MaxDelay: time.Hour, DelayFunction: workload.DelayExponential},
		Tasks: []*workload.Task{{
			Name: "task", Driver: workload.DriverExec, Config: json.RawMessage(`{"command":"/bin/true"}`),
			Resources: workload.Resources{CPU: 100, MemoryMB: 64},
			Restart:   workload.RestartPolicy{Mode: workload.RestartFail}, Logs: workload.LogPolicy{Disabled: true},
		}},
	}
	job := &workload.Job{Namespace: namespace, ID: id, Name: id, Type: workload.JobService, Priority: 50, Datacenters: []string{"*"}, Groups: []*workload.Group{group}}
	for _, option := range options {
		option(job, group)
	}
	return job
}

func count(n int) jobOption { return func(_ *workload.Job, g *workload.Group) { g.Count = n } }

func ofType(kind workload.JobType) jobOption {
	return func(j *workload.Job, _ *workload.Group) { j.Type = kind }
}

func version(v string) jobOption {
	return func(_ *workload.Job, g *workload.Group) { g.Tasks[0].Env = map[string]string{"VERSION": v} }
}

func memory(mb int64) jobOption {
	return func(_ *workload.Job, g *workload.Group) { g.Tasks[0].Resources.MemoryMB = mb }
}

func constrained(attribute string, operator workload.Operator, value string) jobOption {
	return func(_ *workload.Job, g *workload.Group) {
		g.Constraints = append(g.Constraints, workload.Constraint{Attribute: attribute, Operator: operator, Value: value})
	}
}

func on(node string) jobOption { return constrained("${node.unique.name}", "=", node) }

func uses(source string, mode structs.AccessMode, edits ...func(*workload.VolumeRequest)) jobOption {
	return func(_ *workload.Job, g *workload.Group) {
		request := &workload.VolumeRequest{Name: source, Type: workload.VolumeCSI, Source: source, Capability: capability(mode), ReadOnly: mode.ReaderOnly()}
		for _, edit := range edits {
			edit(request)
		}
		g.Volumes = append(g.Volumes, request)
	}
}

func writes(source string, edits ...func(*workload.VolumeRequest)) jobOption {
	return uses(source, structs.SingleNodeWriter, edits...)
}

func perAlloc(r *workload.VolumeRequest) { r.PerAlloc = true }

func runsPlugin(id structs.PluginID, kind structs.PluginType) jobOption {
	return func(_ *workload.Job, g *workload.Group) {
		g.Tasks[0].Plugin = &workload.PluginConfig{ID: id, Type: kind}
	}
}

func jobKey(id string) structs.JobKey { return structs.JobKey{Namespace: namespace, ID: id} }

func (w *world) newEval(job *workload.Job) *workload.Evaluation {
	w.evals++
	return job.NewEval(structs.EvalID(fmt.Sprint("eval-", w.evals)), workload.TriggerJobRegister)
}

func (w *world) submission(id string, options ...jobOption) *state.RegisterJob {
	w.t.Helper()
	job := newJob(id, options...)
	must.NoError(w.t, job.Validate())
	return &state.RegisterJob{Job: job, Eval: w.newEval(job)}
}

// submit returns the submission's evaluation as the scheduler left it.
func (w *world) submit(id string, options ...jobOption) *workload.Evaluation {
	w.t.Helper()
	cmd := w.submission(id, options...)
	w.apply(cmd)
	return w.snap().Eval(cmd.Eval.ID)
}

// run submits a job, and lets it start and turn healthy.
func (w *world) run(id string, options ...jobOption) {
	w.t.Helper()
	w.submit(id, options...)
	w.work()
	w.pass(minHealthy)
}

func (w *world) stopJob(id string, purge bool) {
	w.t.Helper()
	w.apply(&state.StopJob{Job: jobKey(id), Purge: purge, Eval: w.newEval(newJob(id))})
}

func (w *world) drain(node string, deadline time.Duration) {
	w.t.Helper()
	w.apply(&state.SetDrain{Node: structs.NodeID(node), Drain: &structs.Drain{Deadline: deadline}})
}

// live returns a job's live allocations by index, then node.
func (w *world) live(job string) []*workload.Allocation {
	allocs := slices.DeleteFunc(slices.Collect(w.snap().JobAllocs(jobKey(job))), func(a *workload.Allocation) bool { return !a.Live() })
	slices.SortFunc(allocs, func(a, b *workload.Allocation) int { return cmp.Or(a.Index-b.Index, cmp.Compare(a.Node, b.Node)) })
	return allocs
}

func (w *world) only(job string) *workload.Allocation {
	w.t.Helper()
	must.Len(w.t, 1, w.live(job), must.Sprint(w.summary(job).Waiting))
	return w.live(job)[0]
}

func (w *world) describeLive(job string, describe func(*workload.Allocation) string) string {
	var words []string
	for _, alloc := range w.live(job) {
		words = append(words, describe(alloc))
	}
	return strings.Join(words, " ")
}

func (w *world) nodesOf(job string) string {
	return w.describeLive(job, func(a *workload.Allocation) string { return string(a.Node) })
}

func (w *world) versionsOf(job string) string {
	return w.describeLive(job, func(a *workload.Allocation) string { return a.Group().Tasks[0].Env["VERSION"] })
}

func (w *world) summary(job string) Summary { return Summarize(w.snap(), w.snap().Job(jobKey(job))) }

func (w *world) waitsFor(job, words string) {
	w.t.Helper()
	must.StrContains(w.t, strings.Join(w.summary(job).Waiting, "\n"), words)
}

func (w *world) claim(volume string, alloc *workload.Allocation) *structs.Claim {
	return w.snap().Claim(structs.ClaimKey{Volume: volumeKey(volume), Alloc: alloc.ID})
}
