package volumewatcher

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// fullRun is how many histories it takes to reach every milestone.
const fullRun = 2000

// TestSimulation plays random histories of requests and faults, one for each seed.
func TestSimulation(t *testing.T) {
	first, count := uint64(1), setting(t, "PANNIER_SIM_HISTORIES", defaultHistories)
	if seed := setting(t, "PANNIER_SIM_SEED", 0); seed > 0 {
		first, count = seed, 1
	}
	// A history keeps little and allocates much, so the default spends a third of the time collecting.
	gcPercent := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(gcPercent) })
	reached := &coverage{histories: map[milestone]int{}}
	t.Cleanup(func() {
		if count >= fullRun && !t.Failed() {
			reached.check(t)
		}
	})
	const shards = 4
	for shard := range min(shards, count) {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			for seed := first + shard; seed < first+count; seed += shards {
				reached.add(playHistory(t, seed))
			}
		})
	}
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	if os.Getenv(name) == "" {
		return fallback
	}
	value, err := strconv.ParseUint(os.Getenv(name), 10, 64)
	must.NoError(t, err, must.Sprint(name))
	return value
}

func TestSeedReplaysItsHistory(t *testing.T) {
	for seed := range uint64(3) {
		must.Eq(t, playHistory(t, seed).trace, playHistory(t, seed).trace)
	}
}

func playHistory(t *testing.T, seed uint64) *world {
	w := newWorld(t, seed, func(w *world) {
		c := &w.provider.controller
		c.Attach, c.ExpandOffline, c.Topology, w.provider.growsOnNode = w.chance(0.85), w.chance(0.3), w.chance(0.3), w.chance(0.5)
		c.ListVolumes, c.ListPublishedNodes = true, c.Attach && w.chance(0.4)
		w.settings.Defaults.DriftInterval = 7 * time.Second
		c.AttachReadOnly, w.settings.Defaults.MaxConcurrentCalls = c.Attach && w.chance(0.25), pick(w, 1, 32, 32)
		w.voters = pick(w, 3, 4, 5)
		p := w.provider
		p.detachIsNoFence, p.refusesEveryNode, p.keepsNames = w.chance(0.4), w.chance(0.5), w.chance(0.5)
		p.shares, p.skipsStaging, w.startsOld, w.random = w.chance(0.5), w.chance(0.25), w.chance(0.2), true
		p.skipsDeadMounts = w.chance(0.5)
		if seed%2 == 0 {
			withWitnesses([]string{"d", "e"}[:pick(w, 0, 0, 0, 1, 1, 2)]...)(w)
		}
		if seed%4 == 1 || seed%16 == 4 {
			w.replaces, w.hasRestic, w.written = true, true, writeCounts{}
		}
		if seed%8 == 2 || seed%32 == 1 {
			takesBackups(w)
			pick(w, func(w *world) { w.refusesGroups = w.chance(0.3) }, withoutGroups, withDrafts, withoutSnapshots)(w)
		}
		if seed%8 == 3 || seed%16 == 6 || seed%32 == 10 {
			withMoves(w)
		}
		if seed%16 == 7 || seed%16 == 12 {
			withUpdates(w)
		}
		if seed%16 == 3 {
			withOwnDisks(100 * gigabyte)(w)
			w.startsOld = false
		} else if w.chance(0.1) {
			startsNodeOnly(w)
			w.after(w.within(20*time.Second), w.startControllers)
		}
	})
	defer w.stop()
	first := createOrder("v1")
	if !w.node("c").controller {
		first = w.madeByHand("v1")
	}
	w.faultRate = pick(w, 0.05, 0.15, 0.3)
	for _, cmd := range []state.Command{classOrder("fast", "200"), first, w.runOrder(w.randomJob("j1"))} {
		_ = w.commit(cmd)
	}
	accidents := pick(w, []func(){w.upgrade}, []func(){w.randomAccident}, []func(){w.randomRestore}, []func(){w.randomAccident, w.randomRestore})
	// New servers cannot wait for a node that joined after the backup.
	w.toNewServers = len(accidents) == 1
	for turn := range 24 {
		if seed%5 == 0 {
			w.changeKeys(turn)
		}
		if w.replaces && w.chance(0.3) {
			w.randomReplacement()
		}
		if w.moves && w.chance(0.35) {
			w.allowOutrunMoves()
			w.randomMove()
		}
		if seed%32 == 19 && w.chance(0.8) {
			w.randomHostVolumeRequest()
		}
		if w.updates && w.chance(0.5) {
			w.randomUpdate()
		} else if w.takesBackups && w.chance(0.4) {
			w.randomBackup()
		}
		w.pass(w.within(pick(w, 30*time.Millisecond, time.Second, 3*time.Second, 20*time.Second)))
		switch {
		case w.chance(0.17):
			pick(w, accidents...)()
			w.upgrade()
		case w.witnesses && w.chance(0.15):
			w.randomWitnessFault()
		case w.chance(0.42):
			w.randomFault()
		case w.chance(0.12):
			w.randomDamage(pick(w, w.nodes...), w.within(maxWait))
		case w.chance(0.05):
			w.randomForce()
		default:
			_ = w.commit(w.randomRequest()) // users ask for impossible things too
		}
	}
	w.heal()
	w.checkBackupsEnd()
	w.checkSettled()
	w.checkCleanedUp()
	w.checkReplay()
	return w
}

func (w *world) randomJob(id string) *workload.Job {
	mode := pick(w, structs.SingleNodeWriter, structs.SingleNodeWriter, pick(w, structs.AccessModes...))
	readers := 0.15
	if w.provider.controller.AttachReadOnly && w.chance(0.8) {
		mode, readers = structs.MultiNodeSingleWriter, 0.6
	}
	request := uses(pick(w, "v1", "v1", "v2"), mode)
	request.ReadOnly = request.ReadOnly || w.chance(readers)
	if !request.ReadOnly && w.store.Snapshot().Format() > 1 {
		request.Grow = &growRule
	}
	job := service(id, pick(w, "", "a", "b"), request)
	group := job.Groups[0]
	switch w.rng.IntN(8) {
	case 0:
		group.Volumes = []*workload.VolumeRequest{uses("v1", mode), uses("v2", mode)}
	case 1:
		request.Source, request.PerAlloc, group.Count = id, true, 2
		request.Provision = &workload.Provision{Class: "fast", Size: pick[int64](w, gigabyte, 2*gigabyte)}
	case 2:
		request.Source, request.Provision = "scratch", &workload.Provision{Class: "fast", Size: gigabyte, Ephemeral: true}
	case 3:
		if !mode.SingleNode() && !request.Access().ExclusiveWriter() {
			group.Count = 3
		}
	}
	group.Tasks[0].Env = map[string]string{"VERSION": fmt.Sprint(len(w.log))}
	if w.chance(0.5) {
		leased(job)
	}
	w.randomWait(group)
	w.randomBackupBlock(group)
	return job
}

func (w *world) randomRequest() state.Command {
	id, job, n := pick(w, "v1", "v2"), pick(w, "j1", "j1", "j2"), pick(w, w.nodes...)
	key := volumeKey(id)
	switch w.rng.IntN(21) {
	case 0, 1:
		return createOrder(id)
	case 2:
		pooled := createOrder(pick(w, "p1", "p2"))
		pooled.Order.Spec.Class, pooled.Order.Spec.Pool = "fast", true
		return pooled
	case 3:
		if all := slices.Collect(w.store.Snapshot().Volumes(state.Page{})); len(all) > 0 && w.chance(0.3) {
			key = pick(w, all...).Key() // scratch volumes too
		}
		return &state.DeleteVolume{Volume: key, Deferred: w.chance(0.5)}
	case 4:
		return pick[state.Command](w, &state.KeepVolume{Volume: key}, &state.DetachVolume{Volume: key, Node: n.id}, w.collectOrder())
	case 5, 6:
		if w.store.Snapshot().Format() > 1 && w.chance(0.3) {
			return w.randomMeasurement(key)
		}
		return &state.ExpandVolume{Volume: key, Size: pick[int64](w, gigabyte, 2*gigabyte, 3*gigabyte, 2*maxSize)}
	case 7, 8:
		return modifyOrder(id, pick(w, "100", "300", "impossible"))
	case 9:
		return pick[state.Command](w, &state.ModifyVolume{Volume: key, Target: structs.ModifyTarget{Class: "slow"}}, classOrder("slow", "50"), &state.DeleteClass{Name: "slow"})
	case 10:
		if w.store.Snapshot().Format() > 1 && w.chance(0.5) {
			return w.randomGroupRequest()
		}
		name := pick(w, "s1", "s2")
		if w.store.Snapshot().VolumeSnapshot(structs.SnapshotKey{Plugin: plugin, Name: name}) != nil {
			return &state.DeleteSnapshot{Namespace: key.Namespace, Plugin: plugin, ID: name}
		}
		return &state.CreateSnapshot{Volume: key, Name: name}
	case 11:
		return w.stopOrder(job, w.chance(0.5))
	case 12:
		return &state.SetDrain{Node: n.id, Drain: pick(w, nil, &structs.Drain{}), MarkEligible: true}
	case 13:
		if len(n.allocs) > 0 {
			return &state.StopAlloc{Alloc: pick(w, n.allocs...).id, Eval: w.eval(jobKey(job))}
		}
		return &state.SetEligibility{Node: n.id, Eligible: w.chance(0.5)}
	}
	return w.runOrder(w.randomJob(job))
}

func (w *world) randomFault() {
	n := pick(w, w.nodes...)
	lasts := w.within(pick(w, 3*time.Second, 15*time.Second, 2*maxWait))
	switch w.rng.IntN(12) {
	case 0, 1:
		// A new request first, so that the leader is likely to fall in the middle of something.
		_ = w.commit(w.runOrder(w.randomJob("j1")))
		w.pass(w.within(300 * time.Millisecond))
		if w.depose(w.within(time.Second)); w.chance(0.3) {
			w.restoreFromSnapshot()
		}
	case 2, 3:
		w.cutOff(n, lasts)
	case 4:
		w.maybeAnnounceShutdown(n)
		n.powerOff()
		w.after(lasts, n.powerOn)
		w.after(w.within(lasts), func() { w.declareOff(n) })
	case 5:
		n.killPlugin()
		w.after(lasts/4, func() {
			if n.pluginDown {
				n.startPlugin()
			}
		})
	case 6:
		n.unmountFails = true
		w.after(lasts, func() { n.unmountFails = false })
	case 7:
		for _, a := range n.allocs {
			n.end(a, workload.AllocFailed, 0)
		}
	case 8:
		w.isolateLeader(n, lasts)
	case 9:
		n.crashAgent(lasts / 4)
	case 10:
		w.randomDrift(lasts)
	case 11:
		w.bindElsewhere(n, lasts)
	}
}

func (w *world) cutOff(n *node, lasts time.Duration) {
	w.note("node %s is cut off", n.name)
	if n.cutOff = true; w.witnesses && w.random {
		n.stillReaches = pick(w, nobody, nobody, everyNode, othersCutOff)
	}
	w.after(lasts, func() { n.cutOff = false })
}

// declareOff is an operator who tells the truth.
func (w *world) declareOff(n *node) {
	atWork := func(other *node) bool {
		return other.on && (other.id == n.id && !other.refused || slices.Contains(other.formerIDs, n.id) && len(other.allocs)+len(other.kernel.mounts) > 0)
	}
	if !slices.ContainsFunc(w.nodes, atWork) {
		_ = w.commit(pick[state.Command](w, &state.SetOutOfService{Node: n.id}, &state.PurgeNode{Node: n.id}))
	}
}

// heal ends the faults, and the requests that can never be met.
func (w *world) heal() {
	w.note("the faults end")
	w.faultRate = 0
	w.pass(time.Second)
	w.passUntil(time.Minute, func() bool { return w.leader != nil })
	clear(w.blocked)
	for _, n := range w.nodes {
		n.cutOff, n.unmountFails, n.kernel.hangsUntil = false, false, w.now
		for _, m := range n.kernel.mounts {
			m.stalled = false
		}
		if n.powerOn(); n.pluginDown {
			n.startPlugin()
		}
		n.startAgent()
		n.kernel.mounts = slices.DeleteFunc(n.kernel.mounts, func(m *mount) bool { return m.kind == foreignMount })
	}
	for _, d := range w.provider.disks {
		delete(d.attached, unknownMachine)
	}
	w.pass(2 * time.Second)
	if w.store.Snapshot().Sealing().Unfinished {
		w.useKey(worldKeys[0])
	}
	w.repairIdentities()
	for _, n := range w.nodes {
		_ = w.commit(&state.SetOutOfService{Node: n.id, Undo: true})
		_ = w.commit(&state.SetDrain{Node: n.id, MarkEligible: true})
		_ = w.commit(&state.SetEligibility{Node: n.id, Eligible: true})
	}
	for v := range w.store.Snapshot().Volumes(state.Page{}) {
		if v.WantedSize() > maxSize {
			_ = w.commit(&state.ExpandVolume{Volume: v.Key(), Size: max(v.Capacity, gigabyte)})
		}
		if v.Modification != nil && v.Modification.Want.Parameters["iops"] == "impossible" {
			_ = w.commit(&state.ModifyVolume{Volume: v.Key()})
		}
	}
}

// stuck returns a step that ought to finish by itself, or "".
func (w *world) stuck() string {
	snap := w.store.Snapshot()
	for _, key := range snap.Unfinished() {
		for _, s := range Steps(snap, key, w.conditions()) {
			// A waiter is only as stuck as what it waits for, and a provider need not have room.
			full := s.Failure != nil && s.Failure.Err.Reason == errs.ReasonNoRoom && !snap.Volume(key).MayExist()
			if !s.Deferred && s.Step != structs.StepClaim && !full {
				return key.ID + ": " + s.Describe()
			}
		}
	}
	for alloc := range snap.Allocs(state.Page{}) {
		waits := slices.ContainsFunc(slices.Collect(snap.AllocClaims(alloc.ID)), func(c *structs.Claim) bool {
			return !snap.Holders(c.Volume).Admits(snap.Volume(c.Volume), c) && c.State == structs.ClaimWaiting
		})
		if !alloc.Status.Terminal() && !waits && (alloc.Stopped || alloc.Status != workload.AllocRunning) {
			return fmt.Sprintf("allocation %s is %s", alloc.ID.Short(), alloc.Status)
		}
	}
	return cmp.Or(w.unswapped(snap), w.unhealed(snap), w.unrepairedDrift(snap))
}

// checkSettled is "nothing stuck": with no further event, all that can finish does.
func (w *world) checkSettled() {
	for range 60 {
		w.repairRestore()
		w.allowOutrunMoves()
		if w.pass(2 * time.Second); w.stuck() == "" && !w.planning && len(w.provider.working) == 0 {
			return
		}
	}
	w.fail("stuck: %s", w.stuck())
}

// checkCleanedUp stops every job. The provider must then hold exactly what the state lists.
func (w *world) checkCleanedUp() {
	for _, job := range w.jobs {
		_ = w.commit(w.stopOrder(job.ID, false)) // it may have been purged
	}
	w.checkSettled()
	snap, p := w.store.Snapshot(), w.provider
	if counts := snap.Counts(); len(counts.Claims)+len(counts.Attachments) > 0 {
		w.fail("left with no job: %+v", counts)
	}
	// A node owes no word on a mount whose claim was forced, and may be backing off.
	busy := func(n *node) bool {
		return len(n.kernel.mounts)+len(n.agent.mounts.List()) > 0 || slices.ContainsFunc(n.allocs, func(a *nodeAlloc) bool { return a.running })
	}
	if !w.passUntil(2*time.Minute, func() bool { return !slices.ContainsFunc(w.nodes, busy) }) {
		w.fail("node %s still has a task, a mount or a record", w.nodes[slices.IndexFunc(w.nodes, busy)].name)
	}
	if snap.Epoch() > 0 {
		return // the provider has what was made after the backup
	}
	listed := len(slices.DeleteFunc(p.sortedDisks(), func(d *disk) bool { return !d.givenUp }))
	for v := range snap.Volumes(state.Page{}) {
		if v.Creation != nil && v.Owner == "" {
			continue // its zone is full
		}
		listed++
		switch d := p.disks[v.ExternalID]; {
		case d == nil || v.Deletion != nil || v.Owner != "":
			w.fail("volume %s should be gone", v.Key())
		case len(d.attached) > 0 || !maps.Equal(d.mutable, v.Mutable) || d.size < v.Capacity,
			!d.growthDenied && (v.Capacity > 0 && d.size != v.Capacity || v.Growth == nil && d.usable != d.size):
			w.fail("the provider has %+v for %+v", d, v)
		}
	}
	if recorded := len(slices.Collect(snap.VolumeSnapshots(plugin))); listed != len(p.disks) || recorded != len(p.snapshots) {
		w.fail("the state lists %d volumes and %d snapshots, the provider %d and %d", listed, recorded, len(p.disks), len(p.snapshots))
	}
}

// checkReplay compares a state that went through snapshots with the one that the log alone gives.
func (w *world) checkReplay() {
	if !w.restored || w.store.Snapshot().Epoch() > 0 {
		return
	}
	var entries []state.Entry
	for i, entry := range w.log {
		entries = append(entries, w.decode(i+1, entry))
	}
	replayed := state.NewStore()
	for batch := range slices.Chunk(entries, 1+w.rng.IntN(len(entries))) {
		_, err := replayed.ApplyAll(batch) // what was refused then is refused now
		must.NoError(w.t, err)
	}
	if !reflect.DeepEqual(replayed.Snapshot().Counts(), w.store.Snapshot().Counts()) {
		w.fail("the same log gave other counts with a snapshot in between")
	}
	if !bytes.Equal(w.persist(replayed), w.persist(w.store)) {
		w.fail("the same log gave another state in batches than singly with a snapshot in between")
	}
}
