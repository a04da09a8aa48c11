package volumewatcher

import (
	"fmt"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const vault = "vault"

// copying is the world's one repository, and how its copiers fare.
type copying struct {
	// hasRestic is true in a world whose nodes can run copiers.
	hasRestic bool
	// published holds the IDs of the backups whose manifest the repository has.
	published map[string]bool
	// copierFails, if set, is how each copier of that kind ends once it has begun. passTakes is the least that a pass over the data takes.
	copierFails map[structs.CopyKind]error
	passTakes   time.Duration
}

func repositoryOrder(name string) *state.PutRepository {
	return &state.PutRepository{Repository: structs.Repository{
		Namespace: structs.DefaultNamespace, Name: name, URL: "rest:http://127.0.0.1/" + name, Password: structs.Secrets{structs.PasswordKey: "secret"},
	}}
}

func (w *world) addRestic(info *structs.NodeInfo) {
	if w.hasRestic {
		info.Features = append(info.Features, structs.FeatureCopier)
		info.Attributes = map[string]string{structs.ResticAttribute: "/usr/bin/restic", structs.RsyncAttribute: "/usr/bin/rsync"}
		info.Drivers[workload.DriverCopier] = structs.DriverInfo{Detected: true, Healthy: true}
	}
}

func (w *world) copierJobs() (keys []structs.JobKey) {
	for copier := range w.store.Snapshot().WaitingCopiers() {
		keys = append(keys, copier.JobKey())
	}
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			if a.copies && a.ended == "" {
				keys = append(keys, structs.JobKey{Namespace: structs.DefaultNamespace, ID: structs.CopierJobID(a.id)})
			}
		}
	}
	return keys
}

// stuckCopiers is the leader's patience with those that do not start.
func stuckCopiers(snap *state.Snapshot, now time.Time) (due []state.Command) {
	for copier := range snap.WaitingCopiers() {
		if why, until := snap.CopierPatience(copier); !until.IsZero() && !now.Before(until) {
			due = append(due, &state.FailCopier{Copier: copier.Order.Key, Index: copier.ModifyIndex, Failure: errs.Error{Class: errs.Final, Message: why}})
		}
	}
	return due
}

// copierTask is one process of a copier. It knows only what a leader tells it, and works on when it hears none.
type copierTask struct {
	a   *nodeAlloc
	run int
	// known is its row as it last heard of it. did is the last phase whose work it has done, and began what had been written when that began.
	known  *structs.Copier
	did    structs.CopierPhase
	began  writeCounts
	passed instant
	opened bool
	failed error
	round  receiving
}

func (a *nodeAlloc) startCopying() {
	if a.copies {
		(&copierTask{a: a, run: a.runs}).tick()
	}
}

func (c *copierTask) tick() {
	a, w := c.a, c.a.n.w
	if !a.running || a.runs != c.run {
		return
	}
	takes := c.work()
	if a.n.reachable() && a.n.speaks() && w.leader != nil && !w.chance(w.faultRate/2) {
		c.report()
		if c.known = w.store.Snapshot().CopierOf(a.id); c.known == nil || c.known.Ended() {
			a.n.end(a, workload.AllocComplete, w.lag())
			return
		}
		c.hearMoveOrder()
	}
	w.after(takes+20*time.Millisecond+w.within(100*time.Millisecond), c.tick)
}

// work begins or ends the work of its phase, and returns how long that takes.
func (c *copierTask) work() time.Duration {
	w := c.a.n.w
	if c.known != nil && c.known.Order.Kind == structs.CopyReceive {
		return c.receive()
	}
	if c.known == nil || !c.opened || c.failed != nil || c.did == c.known.Phase || c.known.Phase == structs.CopierAwaitsPause || c.known.Phase == structs.CopierAwaitsWord {
		return 0
	}
	order := &c.known.Order
	if c.began == nil && c.known.Phase != structs.CopierConfirmed {
		c.began = w.countWrites()
		return w.passTakes + w.lag()
	}
	if c.failed = w.copierFails[order.Kind]; w.chance(w.faultRate / 3) {
		c.failed = errs.Failed(errs.ReasonRepositoryFull, "the repository is full")
	}
	if c.did = c.known.Phase; c.began != nil {
		c.passed, c.began = instant{c.began, w.countWrites()}, nil
	}
	if c.failed == nil && order.PhaseAfter(c.did) == structs.CopierDone {
		c.finish(order)
	}
	return 0
}

func (c *copierTask) finish(order *structs.CopierOrder) {
	w := c.a.n.w
	switch order.Kind {
	case structs.CopyBackup:
		w.checkOneInstant(order.Manifest.ID, c.passed)
		w.published[order.Manifest.ID] = true
	case structs.CopyRestore, structs.CopyVerify:
		w.fill(c.a)
	case structs.CopyForget:
		for _, id := range order.Forget {
			w.checkUnwanted(id)
			delete(w.published, id)
		}
	}
}

func (c *copierTask) report() {
	a := c.a
	r := &state.ReportCopier{Node: a.n.id, Alloc: a.id, Run: fmt.Sprint(a.n.name, c.run), Phase: structs.CopierRunning}
	switch {
	case c.failed != nil:
		r.Phase, r.Failure = structs.CopierFailed, errs.AsError(c.failed)
	case c.known == nil || c.known.Phase == structs.CopierWaiting:
		if c.known != nil && a.n.w.store.Snapshot().CopierWaitsFor(c.known) != "it is starting" && !a.n.w.chance(0.1) {
			return // it asks less often while it is not its turn
		}
	case c.known.Order.Kind.Moves():
		if r.Round = c.round.done; !r.IsNews(c.known, nil) {
			return
		}
	case !c.opened:
		r.RepositoryID = "repository"
	case c.did == c.known.Phase:
		r.Phase = c.known.Order.PhaseAfter(c.did)
	default:
		return
	}
	c.opened = a.n.w.commit(r) == nil && r.RepositoryID != "" || c.opened
}
