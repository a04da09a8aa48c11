package volumewatcher

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const mountsDir = "/csi"

var (
	errPluginDown = errs.Errorf(errs.Unavailable, "the plugin is not running")
	errAgentDead  = errors.New("the agent has died")
)

// agent is one run of a node's agent, and the policy's Runtime, File and Plugins. It can die at any step,
// after which its routines run to their ends and touch nothing.
type agent struct {
	n      *node
	ctx    context.Context
	cancel context.CancelFunc
	mounts *policy.Manager
	witnessing

	// work is the state as leader last sent it, or nil. listed are its claims on the node.
	work   *state.Snapshot
	leader *leader
	listed []*structs.Claim
	// granted holds each claim that the agent has been told to mount.
	granted map[structs.ClaimKey]*structs.Claim
	// outbox has the latest word on each claim, until that is committed.
	outbox             []structs.ClaimReport
	syncing, reporting bool
}

// nodeFile is what the agents of a machine have stored.
type nodeFile struct {
	synced    policy.Saved
	queued    []queuedWrite
	copies    map[string]*policy.Record
	witnesses witnessFile
}

type queuedWrite struct {
	at    time.Time
	apply func(*policy.Saved)
}

// lazyWrite is how long a write that nobody syncs may take to reach the disk.
const lazyWrite = 250 * time.Millisecond

func newNodeFile() nodeFile {
	return nodeFile{copies: map[string]*policy.Record{}, synced: policy.Saved{
		Records: map[string]*policy.Record{}, Released: map[string]*policy.Release{}, Uses: map[string]*structs.DiskUse{},
	}}
}

func (f *nodeFile) read() policy.Saved {
	saved := policy.Saved{Records: maps.Clone(f.synced.Records), Released: maps.Clone(f.synced.Released), Uses: maps.Clone(f.synced.Uses), Lost: f.synced.Lost}
	for _, key := range slices.Sorted(maps.Keys(f.copies)) {
		saved.Copies = append(saved.Copies, new(*f.copies[key]))
	}
	return saved
}

// flush writes what is queued, for as long as keep says so, and drops the rest.
func (f *nodeFile) flush(keep func(queuedWrite) bool) {
	for _, write := range f.queued {
		if !keep(write) {
			break
		}
		write.apply(&f.synced)
	}
	f.queued = nil
}

func (n *node) startAgent() {
	if !n.on || n.agent != nil {
		return
	}
	a := &agent{n: n, granted: map[structs.ClaimKey]*structs.Claim{}}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	var err error
	a.mounts, err = policy.New(a.ctx, policy.Config{
		Dir: mountsDir, Runtime: a, File: a, Kernel: syscalls{&n.kernel, a}, Plugins: a, Logger: hclog.NewNullLogger(),
		Report: a.report, Usage: func(structs.VolumeUsage) {}, Recovered: func() { n.registered = false },
	}, n.file.read())
	must.NoError(n.w.t, err)
	n.agent, n.starts, n.refused = a, n.starts+1, false
	n.newRun()
	a.startWitnessing()
	for _, alloc := range n.allocs {
		alloc.takeHold()
	}
	a.mounts.Start()
	if n.wiped {
		// No server will list what the node had under its last ID.
		n.wiped = false
		a.mounts.GiveUpLeftovers()
		for _, alloc := range n.allocs {
			n.end(alloc, workload.AllocLost, killTimeout)
		}
	}
}

// killAgent leaves the tasks and the plugin running.
func (n *node) killAgent() {
	if n.agent == nil {
		return
	}
	n.agent.cancel()
	n.agent, n.registered = nil, false
	n.file.flush(func(write queuedWrite) bool { return n.w.now.Sub(write.at) > lazyWrite || n.w.chance(0.5) })
	for _, a := range n.allocs {
		a.hold, a.user, a.release, a.stopStarting, a.stopWatching = nil, nil, nil, nil, nil
	}
}

func (n *node) crashAgent(downFor time.Duration) {
	n.w.note("the agent on %s dies", n.name)
	n.killAgent()
	n.w.after(downFor, n.startAgent)
}

// survives is asked between any two steps of the policy, and is where the agent may die.
func (a *agent) survives() bool {
	if w := a.n.w; a.ctx.Err() == nil && w.chance(w.faultRate/25) {
		w.reach(agentDiesMidway)
		a.n.crashAgent(w.within(2 * time.Second))
	}
	return a.ctx.Err() == nil
}

func (a *agent) report(r structs.ClaimReport) {
	a.outbox = append(slices.DeleteFunc(a.outbox, func(old structs.ClaimReport) bool { return old.Claim == r.Claim }), r)
	a.n.w.after(0, a.n.send)
}

func (a *agent) Now() time.Time  { return a.n.w.now }
func (a *agent) Jitter() float64 { return a.n.w.rng.Float64() }
func (a *agent) Go(f func())     { a.n.w.spawn(f).onNode = true }

func (a *agent) Wait(ctx context.Context, changed <-chan struct{}, until time.Time) {
	due := false
	if !until.IsZero() {
		a.n.w.after(until.Sub(a.Now()), func() { due = true })
	}
	a.n.w.block(func() bool {
		select {
		case <-changed:
			return true
		default:
			return due || ctx.Err() != nil
		}
	})
}

func (a *agent) queue(write func(*policy.Saved)) {
	if a.ctx.Err() == nil {
		a.n.file.queued = append(a.n.file.queued, queuedWrite{a.Now(), write})
	}
}

func putRow[Row any](rows map[string]*Row, key string, row *Row) {
	if rows[key] = row; row == nil {
		delete(rows, key)
	}
}

func (a *agent) PutRecord(key string, r *policy.Record) {
	a.queue(func(s *policy.Saved) { putRow(s.Records, key, r) })
}

func (a *agent) PutRelease(key string, r *policy.Release) {
	a.queue(func(s *policy.Saved) { putRow(s.Released, key, r) })
}

func (a *agent) PutUse(key string, use *structs.DiskUse) {
	a.queue(func(s *policy.Saved) { putRow(s.Uses, key, use) })
}

func (a *agent) ClearLost() { a.queue(func(s *policy.Saved) { s.Lost = false }) }

func (a *agent) Sync() error {
	w := a.n.w
	a.Wait(a.ctx, nil, w.now.Add(w.lag()))
	switch {
	case !a.survives():
		return errAgentDead
	case w.chance(w.faultRate / 5):
		return syscall.ENOSPC
	}
	a.n.file.flush(func(queuedWrite) bool { return true })
	return nil
}

func (a *agent) WriteCopy(r *policy.Record) error { return a.putCopy(r.Mount.Claim, r) }

func (a *agent) RemoveCopy(key structs.ClaimKey) error { return a.putCopy(key, nil) }

func (a *agent) putCopy(key structs.ClaimKey, r *policy.Record) error {
	if a.mounts != nil && !a.survives() {
		return errAgentDead
	}
	putRow(a.n.file.copies, policy.RowKey(key), r)
	return nil
}

func (*agent) Pin(structs.PluginID)   {}
func (*agent) Unpin(structs.PluginID) {}

func (a *agent) Call(ctx context.Context, _ structs.PluginID, _ time.Duration, calls func(context.Context, policy.Plugin) error) error {
	if a.n.pluginDown {
		return errPluginDown
	}
	return calls(ctx, policy.Plugin{NodeCalls: nodePlugin{&a.n.kernel, a}})
}
