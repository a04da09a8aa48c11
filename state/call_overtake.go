package state

import (
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// InstanceGone reports whether the controller process on the node is known to have ended.
func (s *Snapshot) InstanceGone(plugin structs.PluginID, id structs.NodeID) bool {
	node := s.Node(id)
	switch {
	case node == nil:
		return true
	case node.Status == structs.NodeDown:
		return node.OutOfService
	}
	instance := s.Instance(plugin, structs.PluginController, id)
	return instance == nil || instance.Exited
}

// overtaken returns the volume's call on a lost node that may yet take effect, or nil.
func (s *Snapshot) overtaken(k structs.VolumeKey, now time.Time) *structs.OpenCall {
	h := s.History(k)
	if h == nil || h.Overtaken == nil || !now.Before(h.Overtaken.Deadline) || s.InstanceGone(s.Volume(k).Plugin, h.Overtaken.Instance) {
		return nil
	}
	return h.Overtaken
}

// checkNotOvertaken refuses to forget a disk that a late call may attach, or take from its next user.
func (tx *txn) checkNotOvertaken(k structs.VolumeKey) error {
	open := tx.overtaken(k, tx.now)
	if open == nil {
		return nil
	}
	return errs.Errorf(errs.Conflict, "volume in use: the %s call for %q on node %s may take effect until %s, unless that node is declared out of service",
		open.Step, k.ID, open.Instance.Short(), open.Deadline.UTC().Format("15:04:05 MST"))
}

// OvertakenWait returns a call on a lost node whose end this one has to wait for, or nil.
func (s *Snapshot) OvertakenWait(call Call, now time.Time) *structs.OpenCall {
	if open := s.overtaken(call.Volume, now); open != nil && !s.tolerates(open, call) {
		return open
	}
	return nil
}

// MayOvertake reports whether the call may go to another controller while the intent's is unanswered.
// That one's node must be found dead, or fenced from the volume. It may run all the same, so its late effect must do no harm.
func (s *Snapshot) MayOvertake(intent *structs.Intent, call Call, now time.Time) bool {
	node := s.Node(intent.Instance)
	if node == nil || node.Status != structs.NodeDown || s.Format() == 1 || s.History(call.Volume) == nil || s.overtaken(call.Volume, now) != nil {
		return false
	}
	forced := firstOf(filter(s.ClaimsAt(call.Volume, node.ID), func(c *structs.Claim) bool { return c.Forced != "" })) != nil
	return (forced || node.FoundDeadSince(time.Time{})) && s.tolerates(s.openCall(intent), call)
}

func (s *Snapshot) openCall(i *structs.Intent) *structs.OpenCall {
	open := &structs.OpenCall{Step: i.Step, Instance: i.Instance, Deadline: i.Deadline}
	if a := s.Attachment(i.Volume, i.Node); a != nil {
		open.ExternalNodeID = a.ExternalNodeID
	}
	return open
}

func (s *Snapshot) tolerates(open *structs.OpenCall, call Call) bool {
	var machine string
	if claim := s.Claim(structs.ClaimKey{Volume: call.Volume, Alloc: call.Alloc}); claim != nil {
		machine = claim.ExternalNodeID
	} else if a := s.Attachment(call.Volume, call.Node); a != nil {
		machine = a.ExternalNodeID
	}
	granted := firstOf(filter(s.ClaimsAt(call.Volume, call.Node), func(c *structs.Claim) bool { return c.Granted })) != nil
	return open.Tolerates(call.Step, machine, call.Node == open.Instance && !granted)
}

// checkEarlierCall refuses a call that one on another controller stands in the way of, and remembers one that it overtakes.
func (tx *txn) checkEarlierCall(c *BeginCall) error {
	k := c.Call.Volume
	v, last := tx.Volume(k), tx.Intent(k)
	if v == nil || tx.Format() == 1 {
		return nil
	}
	open := last != nil && last.Instance != c.Instance && tx.now.Before(last.Deadline) && !tx.InstanceGone(v.Plugin, last.Instance)
	if tx.OvertakenWait(c.Call, tx.now) != nil || open && !tx.MayOvertake(last, c.Call, tx.now) {
		return errs.Errorf(errs.Stale, "another controller may still be at work on volume %s", k)
	}
	if open {
		overtaken := tx.openCall(last)
		tx.changeHistory(k, func(h *structs.History) { h.Overtaken = overtaken })
	}
	return nil
}
