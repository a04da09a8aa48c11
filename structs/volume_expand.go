package structs

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pannier-io/pannier/structs/errs"
)

// FormatSize returns a size for a message.
func FormatSize(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Resize sets the size that the volume is to have. A size below one that was
// asked for earlier replaces it; the present size withdraws it.
func (v *Volume) Resize(size int64, now time.Time) (*Volume, error) {
	if err := v.mustBeReady(); err != nil {
		return nil, err
	}
	switch {
	case size <= 0:
		return nil, errs.Errorf(errs.Invalid, "size must be above zero")
	case size < v.leastSize():
		return nil, errs.Errorf(errs.Invalid, "volume %q cannot shrink from %s (%d bytes) to %s (%d bytes)",
			v.Spec.ID, FormatSize(v.leastSize()), v.leastSize(), FormatSize(size), size)
	case size == v.WantedSize(), size == v.Capacity && v.WantedSize() == 0:
		return v, nil
	}
	next := *v
	e := Expansion{Want: size, Progress: Progress{Since: now}}
	if old := v.Expansion; old != nil {
		e.Sent, e.Progress.Open, e.Progress.Uncertain = old.Sent, old.Progress.Open, old.Progress.Uncertain
	}
	next.Expansion = &e
	if size == v.Capacity && !e.Progress.Unsettled() {
		next.Expansion = nil
		if v.Growth != nil && v.Growth.Size > size {
			next.Growth = nil
		}
	}
	return &next, nil
}

// leastSize returns the size that the disk is known to have at least. While it
// is being grown, the spec's minimum may be only a wish.
func (v *Volume) leastSize() int64 {
	if v.WantedSize() > 0 {
		return v.Capacity
	}
	return v.Size()
}

// RefusedInUse reports whether the provider will not grow the disk while it is attached. e may be nil.
func (e *Expansion) RefusedInUse() bool {
	return e != nil && e.Progress.Failure != nil && e.Progress.Failure.Err.Reason == errs.ReasonInUse
}

// Detached returns the volume after a detach, which may be what its expansion needed.
func (v *Volume) Detached() *Volume {
	if !v.Expansion.RefusedInUse() {
		return v
	}
	next, e := *v, *v.Expansion
	e.Progress = e.Progress.resetBackoff()
	next.Expansion = &e
	return &next
}

// begin repeats the size of a call that may have taken effect, until that is known.
func (e Expansion) begin() *Expansion {
	if !e.Progress.Unsettled() {
		e.Sent = e.Want
	}
	e.Progress = e.Progress.begin()
	return &e
}

// SizeLimit returns the upper bound to send with a size, or zero for none.
func (v *Volume) SizeLimit(size int64) int64 {
	if v.Spec.CapacityMax < size {
		return 0
	}
	return v.Spec.CapacityMax
}

func (v *Volume) endExpand(result *ControllerResult, f *Failure, now time.Time) *Volume {
	next, e := *v, *v.Expansion
	next.Expansion = &e
	if f != nil {
		e.Progress = e.Progress.fail(f)
		e.Progress.Uncertain = e.Progress.Uncertain && !f.Answered()
		if !f.Answered() || e.Want == e.Sent {
			return &next
		}
	} else {
		next.Capacity = max(v.Capacity, result.Capacity)
		if result.NodeExpansion {
			next.Growth = &Growth{Size: max(e.Sent, result.Capacity), Progress: Progress{Since: now}}
		} else if result.Capacity == 0 {
			next.Capacity = max(v.Capacity, e.Sent)
		}
	}
	e.Progress = Progress{Since: now}
	if e.Want <= next.Capacity || f == nil && e.Want <= e.Sent {
		next.Expansion = nil
	}
	return &next
}

// EndGrowth records the node step for the size on one node: f, or else success.
// last is true if no other node has the volume mounted and ungrown.
func (v *Volume) EndGrowth(size int64, node NodeID, f *Failure, last bool) (*Volume, error) {
	if v.Growth == nil || v.Growth.Size != size {
		return nil, errs.Errorf(errs.Stale, "volume %s is not being grown to %d bytes", v.Key(), size)
	}
	next, g := *v, *v.Growth
	next.Growth, g.Progress.Failure = &g, f
	if f == nil && !slices.Contains(g.Grown, node) {
		g.Grown = append(slices.Clone(g.Grown), node)
	}
	if f == nil && last {
		next.Growth, next.Capacity = nil, max(v.Capacity, size)
	}
	return &next, nil
}
