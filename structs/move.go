package structs

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// RsyncAttribute is the attribute of a node that has rsync. Its value is the program's path.
const RsyncAttribute = "copier.rsync"

// DefaultMaxDowntime is MoveLimits.MaxDowntime unless the user says otherwise.
const DefaultMaxDowntime = time.Minute

// MinBandwidth keeps a move's own messages from timing out.
const MinBandwidth = 64 << 10

// Move is what a replacement has besides if its disks are filled from the volumes themselves.
// A sender reads those, a receiver fills the new disks, and the two go in rounds until little is left.
type Move struct {
	// Node runs the receiver. Drain is the node whose drain began the move, if any.
	Node, Drain NodeID
	Limits      MoveLimits
	// Sources say how a volume is mounted if nobody else has it. They go with the replacement's parts.
	Sources []CopierVolume

	// Senders counts those that have been started. One ends when the volumes change hands, last at SenderEnded.
	Senders     int
	SenderEnded time.Time
	// Judged counts the receiver's first rounds, which no longer tell how long the next would take.
	Judged int

	// StoppedAt is zero unless the move has stopped a user.
	StoppedAt time.Time
}

// MoveLimits are the user's. They may change until the volumes' users are stopped.
type MoveLimits struct {
	// Bandwidth is in bytes a second. Zero is no limit.
	Bandwidth int64
	// MaxDowntime is the longest that the last round may be expected to take.
	MaxDowntime time.Duration
}

// Validate refuses limits under which no move could end.
func (l MoveLimits) Validate() error {
	switch {
	case l.Bandwidth != 0 && l.Bandwidth < MinBandwidth:
		return errs.Errorf(errs.Invalid, "the bandwidth must be %s a second or more, or 0 for no limit", FormatSize(MinBandwidth))
	case l.MaxDowntime <= 0:
		return errs.Errorf(errs.Invalid, "the longest downtime must be above zero")
	}
	return nil
}

// Round is one pass of a receiver over all that has changed.
type Round struct {
	Sender AllocID
	// Last is true for the one that is ordered once nothing can write.
	Last bool
	// Done is false while it is under way, and for good if its sender has ended.
	Done  bool
	Took  time.Duration
	Bytes int64
}

// RoundReport is a receiver's word that it has finished a round, and that the data is on its disks.
type RoundReport struct {
	Number int
	Took   time.Duration
	Bytes  int64
}

// RoundVerdict is what follows a round.
type RoundVerdict int

// The verdicts.
const (
	AnotherRound RoundVerdict = iota
	// StopUsers means that more rounds would gain little, and that the last one will be short enough.
	StopUsers
	// Outrun means that they would gain little, and that it will not.
	Outrun
)

const (
	// shortRound is one that is not worth shortening.
	shortRound = time.Second
	maxRounds  = 10
)

// JudgeRounds takes the finished rounds of one sender. Each has to be a quarter shorter than the one before.
func JudgeRounds(rounds []Round, maxDowntime time.Duration) RoundVerdict {
	n := len(rounds)
	switch {
	case n == 0:
		return AnotherRound
	case rounds[n-1].Took <= min(shortRound, maxDowntime):
		return StopUsers
	case n == 1 || n < maxRounds && rounds[n-1].Took <= rounds[n-2].Took*3/4:
		return AnotherRound
	case rounds[n-1].Took <= maxDowntime:
		return StopUsers
	}
	return Outrun
}

// RoundsToJudge returns the receiver's finished rounds that tell how long the next would take.
func (m *Move) RoundsToJudge(receiver *Copier) []Round {
	return slices.DeleteFunc(slices.Clone(receiver.Rounds[m.Judged:]), func(r Round) bool { return !r.Done })
}

// ExpectedDowntime is how long the last round would take, or zero while there has only been the first, which copies everything.
func (c *Copier) ExpectedDowntime() time.Duration {
	for i, round := range slices.Backward(c.Rounds) {
		if round.Done && i > 0 && c.Rounds[i-1].Sender == round.Sender {
			return round.Took
		}
	}
	return 0
}

// OpenRound returns the number of the round that the receiver is to do, counted from 1, or 0.
func (c *Copier) OpenRound() int {
	if n := len(c.Rounds); n > 0 && !c.Rounds[n-1].Done {
		return n
	}
	return 0
}

// WithMove returns the replacement with its Move changed.
func (r *Replacement) WithMove(change func(*Move)) *Replacement {
	next := *r
	next.Move = new(*r.Move)
	change(next.Move)
	return &next
}

// SenderKey returns the key of a move's sender.
func (r *Replacement) SenderKey() CopierKey { return CopierKey{r.Key.Namespace, "send-" + r.Key.ID} }

// MovedFor is SwappedFor with a disk that has the same data. So a volume that was on offer, or was being kept, still is.
func (v *Volume) MovedFor(fresh *Volume, now time.Time) *Volume {
	next, was := v.SwappedFor(fresh, now), v.Swapped()
	next.Spec.Pool, next.Offered, next.Grown = v.Spec.Pool, v.Offered, v.Grown
	return next.WithSwap(func(s *Swap) {
		s.From, s.KeepUntil, s.Doubted, s.Spare = was.From, was.KeepUntil, was.Doubted, was.Spare
	})
}
