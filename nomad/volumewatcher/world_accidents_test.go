package volumewatcher

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// accidents is what the world remembers of its operator: who clones machines, wipes folders and restores backups.
type accidents struct {
	backups [][]byte
	// toNewServers is true if a restore knows nothing of the state that it replaces.
	toNewServers bool
	// asked holds the volumes whose deletion was asked for, or confirmed, since the last restore.
	asked map[structs.VolumeKey]bool
	// data holds, for each source name that a job provisions, where its task last wrote.
	data map[structs.VolumeKey]dataLocation
	// consented is true once the operator has confirmed anything: a job may then get another disk.
	consented bool
	newIDs    int
}

type dataLocation struct {
	disk *disk
	// user is the machine that mounted it last, and id the node that it was then.
	user *node
	id   structs.NodeID
	// named is true if the disk's name follows from the source's.
	named bool
}

func newAccidents() accidents {
	return accidents{asked: map[structs.VolumeKey]bool{}, data: map[structs.VolumeKey]dataLocation{}}
}

func (w *world) upgrade() {
	if w.store.Snapshot().Format() < state.Format {
		_ = w.commit(&state.RaiseFormat{Format: state.Format, ClusterID: "cluster"}) // there may be no leader
	}
}

func (w *world) noteRequest(cmd state.Command) {
	switch cmd := cmd.(type) {
	case *state.DeleteVolume:
		w.asked[cmd.Volume] = true
		delete(w.data, cmd.Volume)
	case *state.ConfirmVolume:
		w.asked[cmd.Volume], w.consented = true, true
	}
}

// checkNotEmpty is "never silently empty". It runs as a task starts.
func (w *world) checkNotEmpty(n *node, a *nodeAlloc) {
	for _, mount := range a.mounts {
		source, d := mount.claims[0].Use().Source, w.provider.disks[mount.disk]
		if !strings.HasPrefix(source.ID, "j") || d == nil || w.isLeftBehind(mount) {
			continue
		}
		isNamed := d.name == structs.ProviderName("cluster", source, 0)
		// That a disk goes only when it is asked to is checked at its deletion.
		if was, had := w.data[source]; had && was.disk != d && w.setAside[was.disk.id].IsZero() && !w.consented && slices.Contains(slices.Collect(maps.Values(w.provider.disks)), was.disk) {
			// Where the name cannot lead to the disk, only the node that used it knows of it.
			known := was.user.id == was.id && !was.user.forgot && was.user.epoch == w.store.Snapshot().Epoch()
			if known || was.named && isNamed {
				w.fail("%s had its data on %s, and starts on %s", source, was.disk.name, d.name)
			}
		}
		w.data[source] = dataLocation{d, n, n.id, isNamed}
	}
}

func (w *world) randomAccident() {
	n := pick(w, w.nodes...)
	if w.upgrade(); w.store.Snapshot().Format() < state.Format {
		return
	}
	w.pass(1100 * time.Millisecond) // for the nodes to register in the new format
	switch w.rng.IntN(4) {
	case 0:
		if n.on && n.registered && len(w.nodes) < 5 && w.folders == nil { // the provider has no copies of a folder
			w.clone(n)
			// A clone is at its most dangerous when the original falls silent.
			if w.chance(0.5) {
				w.cutOff(n, w.within(2*maxWait))
			}
		}
	case 1:
		if w.chance(0.5) {
			w.cutOff(n, w.within(2*maxWait))
		}
		n.wipe()
	case 2:
		n.powerOff()
		n.wipe()
		w.after(w.within(maxWait), n.powerOn)
	case 3:
		n.loseFile(w.chance(0.5))
	}
}

// clone starts a copy of the machine's disk, at another address.
func (w *world) clone(n *node) *node {
	w.newIDs++
	c := w.addNode(fmt.Sprint(n.info, "-clone", w.newIDs))
	c.info, c.id, c.controller, c.forgot = n.info, n.id, n.controller, n.forgot
	c.file.synced, c.file.copies, c.kernel.folders, c.ended = n.file.read(), maps.Clone(n.file.copies), maps.Clone(n.kernel.folders), maps.Clone(n.ended)
	c.file.witnesses = n.file.witnesses
	for _, a := range n.allocs {
		c.allocs = append(c.allocs, &nodeAlloc{n: c, id: a.id, leased: a.leased, copies: a.copies, shares: a.shares, blocks: a.blocks, stopping: a.ended != "", ended: a.ended, orphan: a.orphan})
	}
	w.note("node %s is cloned", n.name)
	c.powerOn()
	return c
}

// wipe empties the client's folder. The agent takes a new ID, and stops and undoes whatever it finds.
func (n *node) wipe() {
	n.w.newIDs++
	n.killAgent()
	n.formerIDs = append(n.formerIDs, n.id)
	n.id, n.wiped = structs.NodeID(fmt.Sprint(n.info, n.w.newIDs)), true
	n.w.note("machine %s is wiped, and is now node %s", n.name, n.id)
	n.emptyFile()
	n.killPlugin()
	n.startPlugin()
	n.startAgent()
}

// loseFile restarts the agent without its records, and perhaps without their copies. It keeps its ID, and finds its tasks and mounts again.
func (n *node) loseFile(keepsCopies bool) {
	n.w.note("node %s loses its file", n.name)
	if len(n.kernel.mounts) > 0 {
		n.w.reach(fileLost)
	}
	n.killAgent()
	n.kernel.abort() // no agent could know of a mount that lands after its record is lost
	copies := n.file.copies
	if n.emptyFile(); keepsCopies {
		n.file.copies = copies
	}
	n.file.synced.Lost = true
	n.startAgent()
}

func (n *node) emptyFile() {
	n.file, n.forgot = newNodeFile(), true
	for _, a := range n.allocs {
		a.orphan = true
	}
}

// restoreBackup does as a server does: a new epoch, then new loops. Nodes start from a full sync.
func (w *world) restoreBackup(backup []byte) {
	w.depose(time.Millisecond)
	w.install(backup)
}

func (w *world) install(backup []byte) {
	w.note("a backup is restored")
	w.reach(backupRestored)
	present := w.store.Snapshot()
	if w.toNewServers {
		present = state.NewStore().Snapshot()
	}
	w.outOfBand, w.store, w.asked = true, state.NewStore(), map[structs.VolumeKey]bool{}
	must.NoError(w.t, w.store.Restore(bytes.NewReader(backup)))
	for _, cmd := range []state.Command{&state.RaiseFormat{Format: state.Format, ClusterID: "cluster"}, state.NewEpoch(w.store.Snapshot(), present)} {
		w.log = append(w.log, nil)
		changes, err := w.store.Apply(uint64(len(w.log)), w.now, cmd)
		must.NoError(w.t, err)
		w.reachBy(cmd, changes)
		if clear(w.dropped); slices.ContainsFunc(changes.Backups, func(c state.Change[structs.Backup]) bool { return !c.Before.Ended() }) {
			w.reach(backupHeld)
		}
		if len(changes.Replacements) > 0 {
			w.reach(restoreAbandoned)
		}
	}
}

// randomRestore takes a backup, or restores one.
func (w *world) randomRestore() {
	// An attach or a delete that is in flight must end first.
	const outage = 10 * time.Second
	if len(w.backups) == 0 || w.chance(0.3) || w.leader == nil || w.store.Snapshot().Format() < state.Format {
		w.backups = append(w.backups, w.persist(w.store))
		return
	}
	w.depose(outage)
	w.pass(outage - time.Millisecond)
	if w.chance(0.4) {
		w.cutOff(pick(w, w.nodes...), w.within(3*maxWait))
	}
	w.install(pick(w, w.backups...))
	w.pass(time.Second)
}

// repairIdentities is the operator after the accidents: clones get an identity of their own, and records of no machine go.
func (w *world) repairIdentities() {
	for _, n := range w.nodes {
		if n.refused {
			n.wipe()
		}
	}
	if w.pass(downAfter + 2*time.Second); w.witnesses {
		w.pass(failoverAfter - downAfter)
	}
	for row := range w.store.Snapshot().Nodes(state.Page{}) {
		if w.agentOf(row.ID) == nil {
			must.NoError(w.t, w.commit(&state.PurgeNode{Node: row.ID}))
		}
	}
}

// repairRestore is the operator after a restore: what is held goes on, and volumes whose disks are gone are given up.
func (w *world) repairRestore() {
	snap := w.store.Snapshot()
	if snap.Epoch() == 0 {
		return
	}
	for v := range snap.Volumes(state.Page{}) {
		if v.ExternalID != "" && w.provider.disks[v.ExternalID] == nil && (v.Deletion == nil || snap.CheckUnused(v.Key()) != nil) {
			_ = w.commit(&state.DeleteVolume{Volume: v.Key(), Deferred: true})
			for claim := range snap.Claims(v.Key()) {
				_ = w.commit(w.stopOrder(claim.Job, false))
			}
		} else if v.Hold != nil || v.NameRefused() {
			_ = w.commit(&state.ConfirmVolume{Volume: v.Key()})
		}
	}
	for snapshot := range snap.VolumeSnapshots(plugin) {
		if snapshot.Held {
			_ = w.commit(&state.ConfirmVolume{Volume: snapshot.Volume})
		}
	}
}
