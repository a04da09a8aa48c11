package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// maxSenders bounds how often the volumes may change hands, or their sender fail, in one move.
	maxSenders = 10
	// senderPause lets a job be placed before a sender claims its volumes.
	senderPause = 10 * time.Second
	// senderPatience is how long a move waits for its volumes to be readable.
	senderPatience = 10 * time.Minute
	// choicePatience is how long one that has been outrun waits for its user.
	choicePatience = 24 * time.Hour
	// overrunGrace is added to twice the longest downtime, after which the users get their old disks back.
	overrunGrace = time.Minute
)

// moveAction is a step within a move's filling.
type moveAction int

const (
	startSender moveAction = iota + 1
	endSender
	startRound
)

func within(r *structs.Replacement, action moveAction) ReplacementStep {
	return ReplacementStep{To: r.Phase, action: action}
}

// by fails a step that still waits at the deadline.
func (step ReplacementStep) by(deadline, now time.Time) ReplacementStep {
	switch {
	case step.To != "":
	case !now.Before(deadline):
		return failWith("it waited too long for %s", step.WaitsFor)
	case step.Until.IsZero() || deadline.Before(step.Until):
		step.Until = deadline
	}
	return step
}

// nextMoveStep is the policy of a move whose volumes all exist.
func (s *Snapshot) nextMoveStep(r *structs.Replacement, now time.Time) ReplacementStep {
	if step, ends := s.moveTrouble(r); ends {
		return step
	}
	receiver, sender := s.Copier(r.CopierKey()), s.Copier(r.SenderKey())
	switch r.Phase {
	case structs.ReplaceCreating:
		if step, waits := s.awaitCreation(r); waits {
			return step
		}
		return ReplacementStep{To: structs.ReplaceFilling}
	case structs.ReplaceFilling:
		if step, waits := s.awaitSender(r, sender, now); waits {
			return step
		}
		return s.afterRound(r, receiver, sender, now)
	case structs.ReplaceStopping:
		if step, waits := s.awaitWriters(r, sender); waits {
			return step
		}
		if n := roundBetween(receiver, sender); n > 0 {
			return waitFor("round %d of the copy", n)
		}
		return ReplacementStep{To: structs.ReplaceFinishing}
	}
	step := s.afterLastRound(r, receiver, now)
	if m := r.Move; !m.StoppedAt.IsZero() && !s.isOverdue(m.Drain, now) {
		return step.by(r.Since.Add(2*m.Limits.MaxDowntime+overrunGrace), now)
	}
	return step
}

// moveTrouble returns the early end of a move that cannot go on, or need not.
func (s *Snapshot) moveTrouble(r *structs.Replacement) (step ReplacementStep, ends bool) {
	m, node := r.Move, s.Node(r.Move.Node)
	usersRun := r.Phase == structs.ReplaceCreating || r.Phase == structs.ReplaceFilling
	var targets []*structs.Volume
	for _, part := range r.Parts {
		targets = append(targets, s.Volume(r.Volume(part.Target)))
	}
	switch {
	case usersRun && m.Drain != "" && !s.isDraining(m.Drain):
		return ReplacementStep{To: structs.ReplaceCancelled, Error: "the drain has ended"}, true
	case node == nil || !node.TakesPlugins():
		return failWith("node %s, which was to take the volumes, is down", m.Node.Short()), true
	case node.Drain != nil:
		return failWith("node %s, which was to take the volumes, is being drained", node.Info.Name), true
	case s.hostNameClash(node, targets) != "":
		return failWith("node %s cannot take it: %s", node.Info.Name, s.hostNameClash(node, targets)), true
	case r.Phase == structs.ReplaceCreating || r.Phase == structs.ReplaceSwapping:
		return step, false
	}
	switch receiver, sender := s.Copier(r.CopierKey()), s.Copier(r.SenderKey()); {
	case receiver == nil:
		return failWith("its receiver was removed"), true
	case receiver.Phase == structs.CopierFailed:
		return failWith("%s", receiver.Failure.Message), true
	case usersRun || hasFinished(receiver):
	case sender == nil:
		return failWith("its sender was removed"), true
	case sender.Phase == structs.CopierFailed:
		return failWith("%s", sender.Failure.Message), true
	}
	return step, false
}

// hasFinished reports whether the receiver has all the data, checked and synced.
func hasFinished(receiver *structs.Copier) bool {
	return slices.ContainsFunc(receiver.Rounds, func(round structs.Round) bool { return round.Last && round.Done })
}

// isOverdue reports whether the node's drain has passed its deadline, so that nothing there is spared any more.
func (s *Snapshot) isOverdue(id structs.NodeID, now time.Time) bool {
	if !s.isDraining(id) {
		return false
	}
	deadline := s.Node(id).Drain.ForceAt()
	return !deadline.IsZero() && !now.Before(deadline)
}

// MoveClaims returns the jobs' claims on the volumes of a move.
func (s *Snapshot) MoveClaims(r *structs.Replacement) (all []*structs.Claim) {
	for _, part := range r.Parts {
		all = slices.AppendSeq(all, filter(s.Claims(r.Volume(part.Target)), func(c *structs.Claim) bool { return !structs.IsCopierJob(c.Job) }))
	}
	return all
}

// wantedSender returns the order of a sender that could start now, or else what it has to wait for. It reads
// through the mounts of an allocation that has all the volumes, or claims them itself while no job does.
func (s *Snapshot) wantedSender(r *structs.Replacement) (_ *structs.CopierOrder, waitsFor string) {
	order := &structs.CopierOrder{Key: r.SenderKey(), Kind: structs.CopySend, Move: r.Key.ID, Volumes: slices.Clone(r.Move.Sources)}
	claims := s.MoveClaims(r)
	if len(claims) == 0 {
		return order, ""
	}
	for _, claim := range claims {
		if claim.Volume != claims[0].Volume {
			break // whoever has them all has the first
		}
		if alloc := s.Alloc(claim.Alloc); alloc != nil && alloc.Live() && alloc.Status == workload.AllocRunning && s.lendAll(alloc, order) {
			return order, ""
		}
	}
	return nil, fmt.Sprintf("one running allocation to have all of its volumes, or none to have any: volume %q is claimed by %s", claims[0].Volume.ID, claims[0].Describe())
}

// lendAll makes the order one that shares the allocation's mounts, if that has each volume as files or as a device as the order does.
func (s *Snapshot) lendAll(alloc *workload.Allocation, order *structs.CopierOrder) bool {
	volumes := slices.Clone(order.Volumes)
	for i, v := range volumes {
		claim := s.Claim(structs.ClaimKey{Volume: structs.VolumeKey{Namespace: alloc.Namespace, ID: v.Volume}, Alloc: alloc.ID})
		if claim == nil || claim.State != structs.ClaimTaken || claim.Access.Capability.AttachmentMode != v.Capability.AttachmentMode {
			return false
		}
		volumes[i].Capability, volumes[i].MountOptions = claim.Access.Capability, structs.MountOptions{}
	}
	order.Shares, order.Volumes = alloc.ID, volumes
	return true
}

// awaitSender sees to it that there is a sender at work, and that it is in no job's way.
func (s *Snapshot) awaitSender(r *structs.Replacement, sender *structs.Copier, now time.Time) (step ReplacementStep, waits bool) {
	for _, part := range r.Parts {
		if folder := s.FolderOfVolume(s.Volume(r.Volume(part.Target))); folder != "" {
			if node := s.NodeWithFolder(folder); node == nil || node.Status != structs.NodeReady {
				return failWith("volume %q is on %s", part.Target, s.FolderTrouble(folder)), true
			}
		}
	}
	if sender == nil {
		return s.nextSender(r, now), true
	}
	writer := s.Alloc(sender.Order.Shares)
	switch failed := sender.Phase == structs.CopierFailed; {
	case failed && (r.Move.Senders >= maxSenders || sender.Failure.Reason != errs.ReasonCopierLost && sender.Failure.Reason != errs.ReasonCopierStopped):
		return failWith("%s", sender.Failure.Message), true
	case failed, sender.Order.Shares == "" && len(s.MoveClaims(r)) > 0:
	case sender.Order.Shares == "" || writer != nil && writer.Live():
		if sender.Phase == structs.CopierWaiting {
			return waitFor("its sender to start: %s", s.CopierWaitsFor(sender)), true
		}
		return step, false
	case writer != nil && sender.Phase == structs.CopierRunning && s.isOverdue(writer.Node, now):
		// Its replacement has nowhere to go until the move is done.
		return ReplacementStep{To: structs.ReplaceStopping}, true
	}
	return within(r, endSender), true
}

func (s *Snapshot) nextSender(r *structs.Replacement, now time.Time) ReplacementStep {
	order, waitsFor := s.wantedSender(r)
	switch resume := r.Move.SenderEnded.Add(senderPause); {
	case r.Move.Senders >= maxSenders:
		return failWith("the volumes changed hands %d times", maxSenders)
	case order == nil:
		return waitFor("%s", waitsFor).by(cmp.Or(r.Move.SenderEnded, r.Since).Add(senderPatience), now)
	case order.Shares == "" && now.Before(resume):
		return ReplacementStep{WaitsFor: "a job to take the volumes, if one wants them", Until: resume}
	}
	step := within(r, startSender)
	step.sender = *order
	return step
}

// afterRound is the step of a move whose sender is at work.
func (s *Snapshot) afterRound(r *structs.Replacement, receiver, sender *structs.Copier, now time.Time) ReplacementStep {
	if receiver.Phase == structs.CopierWaiting {
		return waitFor("its receiver to start: %s", s.CopierWaitsFor(receiver))
	}
	if n := roundBetween(receiver, sender); n > 0 {
		return waitFor("round %d of the copy", n)
	}
	rounds, limit := r.Move.RoundsToJudge(receiver), r.Move.Limits.MaxDowntime
	verdict := structs.JudgeRounds(rounds, limit)
	switch {
	case len(rounds) > 0 && sender.Order.Shares == "": // there is nobody to stop
	case verdict == structs.AnotherRound:
		return within(r, startRound)
	case verdict == structs.Outrun:
		step := waitFor("a choice, as the writer outruns the copy: the last round would take about %s, and %s is allowed", rounds[len(rounds)-1].Took.Round(time.Millisecond), limit)
		step.Outrun = true
		return step.by(receiver.RoundEnded.Add(choicePatience), now)
	}
	for _, part := range r.Parts {
		if b := firstOf(s.busyBackups(r.Volume(part.Target))); b != nil && b.InstantOpen() {
			return waitFor("backup %s to take its instant", b.Key.Short())
		}
	}
	if claim := s.lostWriter(r); claim != nil {
		return failWith("volume %q may be written by %s, which cannot be stopped", claim.Volume.ID, claim.Describe())
	}
	return ReplacementStep{To: structs.ReplaceStopping}
}

// lostWriter returns a claim whose writes might never reach the disk that the sender reads, or nil.
func (s *Snapshot) lostWriter(r *structs.Replacement) *structs.Claim {
	for _, claim := range s.MoveClaims(r) {
		if !claim.Access.ReadOnly && claim.MayBeMounted() && (!s.nodeIsUp(claim.Node) || claim.TasksExited && claim.Failure != nil) {
			return claim
		}
	}
	return nil
}

// awaitWriters waits until nothing can write to the volumes, and all that has been written is where the sender reads it.
func (s *Snapshot) awaitWriters(r *structs.Replacement, sender *structs.Copier) (step ReplacementStep, waits bool) {
	if claim := s.lostWriter(r); claim != nil {
		return failWith("volume %q may be written by %s, which cannot be stopped", claim.Volume.ID, claim.Describe()), true
	}
	lent := 0
	for _, claim := range s.MoveClaims(r) {
		switch {
		case claim.Alloc == sender.Order.Shares && claim.MayBeMounted():
			if lent++; claim.TasksExited {
				continue
			}
		case claim.State == structs.ClaimWaiting, claim.Access.ReadOnly && claim.State != structs.ClaimTaken:
			continue
		case claim.State >= structs.ClaimNodeDetached && claim.Forced == "":
			continue
		}
		step, waits = waitFor("volume %q to be given up by %s", claim.Volume.ID, claim.Describe()), true
	}
	if sender.Order.Shares != "" && lent < len(r.Parts) {
		return failWith("allocation %s has given up the mounts that the sender reads", sender.Order.Shares.Short()), true
	}
	return step, waits
}

func (s *Snapshot) afterLastRound(r *structs.Replacement, receiver *structs.Copier, now time.Time) ReplacementStep {
	switch {
	case r.Phase == structs.ReplaceSwapping:
	case hasFinished(receiver):
		return ReplacementStep{To: structs.ReplaceSwapping}
	default:
		return waitFor("the last round of the copy")
	}
	if step, waits := s.awaitFresh(r, now); waits {
		return step
	}
	return s.awaitSwap(r, now)
}
