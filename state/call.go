package state

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var intents = &table[structs.Intent]{
	id: intentTable, name: "intents",
	key: func(i *structs.Intent) key { return volumeKey(i.Volume) },
}

// Intent returns the controller call of the volume that may be running.
func (s *Snapshot) Intent(k structs.VolumeKey) *structs.Intent { return intents.get(s, volumeKey(k)) }

// Call names one controller call of a volume.
type Call struct {
	Volume structs.VolumeKey
	Step   structs.Step
	// Node is the node to attach or detach, and Alloc a claim that waits for the attach.
	Node  structs.NodeID
	Alloc structs.AllocID
	// Snapshot is the snapshot to take or delete.
	Snapshot structs.SnapshotKey
}

// BeginCall is the intent of a controller call. The call may be sent only after this is committed.
type BeginCall struct {
	Call     Call
	Instance structs.NodeID
	Timeout  time.Duration
}

func (c *BeginCall) apply(tx *txn) error {
	if err := cmp.Or(tx.checkEarlierCall(c), tx.checkFolderOfCall(c)); err != nil {
		return err
	}
	tx.noteWaitForController(c)
	if err := tx.begin(c.Call, true); err != nil {
		return err
	}
	intent := structs.Intent{
		Volume: c.Call.Volume, Step: c.Call.Step, Node: c.Call.Node, Snapshot: c.Call.Snapshot,
		Instance: c.Instance, Deadline: tx.now.Add(c.Timeout), Index: tx.changes.Index,
	}
	intents.put(tx, intent.Following(tx.Intent(c.Call.Volume)))
	return nil
}

// noteWaitForController records that a claim's first call was due before its controller turned healthy.
func (tx *txn) noteWaitForController(c *BeginCall) {
	claim := tx.Claim(structs.ClaimKey{Volume: c.Call.Volume, Alloc: c.Call.Alloc})
	if claim == nil || tx.Format() < 2 {
		return
	}
	instance, a := tx.Instance(claim.Plugin, structs.PluginController, c.Instance), tx.Attachment(claim.Volume, claim.Node)
	if instance != nil && instance.HealthyIndex > claim.ModifyIndex && (a == nil || a.Progress.Failure == nil && !a.Progress.Uncertain) {
		tx.recordClaim(claim, structs.VolumeEvent{Kind: structs.EventControllerBack})
	}
}

// EndCall is the outcome of a controller call: Failure, or else Result. It is
// refused unless it answers the volume's latest intent.
type EndCall struct {
	Volume  structs.VolumeKey
	Intent  uint64
	Result  structs.ControllerResult
	Failure *structs.Failure
}

func (c *EndCall) apply(tx *txn) error {
	intent := tx.Intent(c.Volume)
	if intent == nil || intent.Index != c.Intent || intent.Ended {
		return errs.Errorf(errs.Stale, "entry %d is not the open intent of volume %s", c.Intent, c.Volume)
	}
	if left := intent.After(c.Failure); left != nil {
		intents.put(tx, left)
	} else {
		intents.remove(tx, intent)
	}
	return tx.end(Call{Volume: c.Volume, Step: intent.Step, Node: intent.Node, Snapshot: intent.Snapshot}, &c.Result, c.Failure)
}

// SkipCall takes a step for which the plugin has no call, or needs none.
type SkipCall struct{ Call Call }

func (c *SkipCall) apply(tx *txn) error {
	if !tx.NeedsNoCall(c.Call) {
		return errs.Errorf(errs.Stale, "the %s of volume %s needs a call", c.Call.Step, c.Call.Volume)
	}
	if err := tx.begin(c.Call, false); err != nil {
		return err
	}
	return tx.end(c.Call, &structs.ControllerResult{NodeExpansion: true}, nil)
}

// NeedsNoCall reports whether the step is done without the controller.
func (s *Snapshot) NeedsNoCall(call Call) bool {
	v := s.Volume(call.Volume)
	if v == nil {
		return false
	}
	switch plugin := s.Plugin(v.Plugin); call.Step {
	case structs.StepControllerPublish:
		return !plugin.Attaches()
	case structs.StepControllerUnpublish:
		a := s.Attachment(call.Volume, call.Node)
		return a != nil && (!a.Published || s.sameProviderNode(a.Volume, a.Node, a.ExternalNodeID) != nil)
	case structs.StepExpand:
		return plugin.ExpandsOnNodeOnly()
	case structs.StepModify:
		return v.Modification != nil && v.ModifiesNothing(s.TargetClass(v))
	}
	return false
}

func (tx *txn) begin(call Call, sent bool) error {
	switch call.Step {
	case structs.StepControllerPublish:
		return tx.beginAttach(call, sent)
	case structs.StepControllerUnpublish:
		return tx.beginDetach(call, sent)
	case structs.StepSnapshot, structs.StepDeleteSnapshot:
		return tx.beginSnapshot(call)
	}
	return tx.beginOwn(call)
}

func (tx *txn) end(call Call, result *structs.ControllerResult, f *structs.Failure) (err error) {
	switch call.Step {
	case structs.StepControllerPublish, structs.StepControllerUnpublish:
		err = tx.endAttachment(call, result, f)
		if v := tx.Volume(call.Volume); v != nil && f == nil && call.Step == structs.StepControllerUnpublish {
			tx.putVolume(v.Detached())
		}
	case structs.StepSnapshot, structs.StepDeleteSnapshot:
		f, err = tx.endSnapshot(call, result, f)
	default:
		f, err = tx.endOwn(call, result, f)
	}
	tx.publishOutcome(call, f)
	return err
}

// publishOutcome tells those who wait for the call how it ended.
func (tx *txn) publishOutcome(call Call, f *structs.Failure) {
	tx.changes.Outcome = &Outcome{Volume: call.Volume, Step: call.Step, Node: call.Node, Snapshot: call.Snapshot, Failure: f}
	if f == nil {
		return
	}
	event := failedEvent(call.Step, f)
	event.Node = call.Node
	tx.record(call.Volume, event)
	if f.Err.Reason == errs.ReasonAttachedElsewhere || call.Step == structs.StepDelete && f.Err.Reason == errs.ReasonInUse {
		tx.detachUnanswered(call.Volume)
	}
}
