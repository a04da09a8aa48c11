package volumewatcher

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Conditions are what a decision depends on, besides the state.
type Conditions struct {
	Settings structs.StorageSettings
	Now      time.Time
	// LeaderSince is when the leader was elected.
	LeaderSince time.Time
}

// Rules returns the leader's part in the fences of a plugin's volumes.
func (c Conditions) Rules(snap *state.Snapshot, plugin structs.PluginID) structs.FenceRules {
	settings := c.Settings.For(plugin)
	return structs.FenceRules{
		MaxWait: settings.MaxWaitForUnmount, OnTimeout: settings.ForceDetachOnTimeout, LeaderSince: c.LeaderSince,
		DetachIsNoFence: !settings.Fences(snap.Plugin(plugin)),
	}
}

// view is all that the policy may know: one snapshot, and the time.
type view struct {
	snap *state.Snapshot
	key  structs.VolumeKey
	// volume is nil if only snapshots are left of it.
	volume      *structs.Volume
	plugin      structs.PluginID
	settings    structs.PluginSettings
	storage     structs.StorageSettings
	rules       structs.FenceRules
	now         time.Time
	unreachable unreachable
}

func newView(snap *state.Snapshot, key structs.VolumeKey, c Conditions) *view {
	v := &view{snap: snap, key: key, volume: snap.Volume(key), storage: c.Settings, now: c.Now}
	if v.volume != nil {
		v.plugin = v.volume.Plugin
	} else {
		for snapshot := range snap.UnfinishedSnapshots(key) {
			v.plugin = snapshot.Key.Plugin
		}
	}
	v.settings, v.rules = c.Settings.For(v.plugin), c.Rules(snap, v.plugin)
	return v
}

// hold is what a step waits for.
type hold int

const (
	holdNothing     hold = iota
	holdAdmission        // other claims, or another volume of its allocation
	holdUnmount          // the node's report
	holdWitnesses        // the return of a node that only its witnesses may hear
	holdNeighbours       // the release of the node's other claims
	holdDetach           // the detach of an obstruction
	holdOverlap          // the release of a mount that was made after a restored backup
	holdPlugin           // a healthy instance
	holdEarlierCall      // the time-out of a call on a silent instance
	holdReport           // a node's mounts, after a restore
	holdConfirm          // an operator, after a restore
	holdSharedID         // the end of another record with the same external ID
	holdUnused           // the last user
	holdClass            // a class that does not exist yet
	holdOffline          // the last detach, for a plugin that cannot grow a volume in use
	holdMount            // a mount, to grow the file system on
	holdHungMount        // an answer from a mount that hangs
	holdSnapshot         // the provider, to make a snapshot ready
	holdRefused          // a change, after an answer that forbids a retry
	holdSecrets          // secrets whose key is lost
	holdReplacement      // a step of the replacement of its disk
	holdFolder           // the node that has its folder
	holdRoom             // room on that node's disk
	holdVacant           // another restore, or an operator, after one has failed
)

// step is one piece of work. The worker can take it if it has a command or an instance.
type step struct {
	kind     structs.Step
	claim    *structs.Claim
	snapshot *structs.Snapshot
	node     structs.NodeID
	nodeName string
	progress structs.Progress
	// renewed is the index of a change that ends the back-off of earlier failures.
	renewed uint64
	// beforeAttach is true for one of the volume's own steps that a claim waits for.
	beforeAttach bool

	// command is a checkpoint that needs no call. instance is the plugin to call.
	command   state.Command
	instance  *structs.PluginInstance
	notBefore time.Time

	// The rest is for explanations.
	hold        hold
	fence       structs.Fence
	obstruction *structs.Attachment
	awaited     *structs.Node
	lost        *structs.LostSecrets
}

func claimStep(kind structs.Step, c *structs.Claim) step {
	return step{kind: kind, claim: c, node: c.Node, nodeName: c.NodeName, progress: structs.Progress{Since: c.Since, Failure: c.Failure}}
}

func (s step) commits(command state.Command) step {
	s.command = command
	return s
}

func (s step) held(by hold) step {
	s.hold = by
	return s
}

func (s step) call(volume structs.VolumeKey) state.Call {
	call := state.Call{Volume: volume, Step: s.kind, Node: s.node}
	if s.claim != nil {
		call.Alloc = s.claim.Alloc
	}
	if s.snapshot != nil {
		call.Snapshot = s.snapshot.Key
	}
	return call
}

func each(steps []step, yield func(step) bool) bool {
	return !slices.ContainsFunc(steps, func(s step) bool { return !yield(s) })
}

// decision is what a worker does next.
type decision struct {
	// due is the step to take now, or nil.
	due *step
	// wake is when to look again, for a more urgent step if one is due, or zero if only a change of state can help.
	wake time.Time
	// idle is true if the volume has no step at all.
	idle bool
}

// next reads no further than the first step that is due.
func (v *view) next() decision {
	d := decision{idle: true}
	for s := range v.steps {
		d.idle = false
		switch {
		case v.now.Before(s.notBefore):
			if d.wake.IsZero() || s.notBefore.Before(d.wake) {
				d.wake = s.notBefore
			}
		case s.command != nil || s.instance != nil:
			return decision{due: &s, wake: d.wake}
		}
	}
	return d
}
