package structs

import "time"

// HoldKind says what a hold keeps from happening. The names are stored.
type HoldKind string

// The kinds of hold.
const (
	// HoldDelete is on a deletion in a restored backup, which may have been taken back since.
	HoldDelete HoldKind = "delete"
	// HoldCreate is on a creation in one, which may have been given up or done otherwise since.
	HoldCreate HoldKind = "create"
	// HoldOffer is on a pooled volume in one, which a job may have taken since.
	HoldOffer HoldKind = "offer"
	// HoldUse is on a volume whose ID meant another disk to a node.
	HoldUse HoldKind = "use"
)

// Hold keeps a volume as it is, after the restore of a backup, until an operator confirms it.
type Hold struct {
	Kind  HoldKind
	Since time.Time
	// Disk is the provider's ID of the other disk, for HoldUse.
	Disk string
}

// Holds reports whether the volume has a hold of the kind.
func (v *Volume) Holds(kind HoldKind) bool { return v.Hold != nil && v.Hold.Kind == kind }

// Usable reports whether a job may be placed on the volume.
func (v *Volume) Usable() bool { return v.Phase() == VolumeReady && !v.Holds(HoldUse) }

// WithHold returns the volume with the hold, or with nil without any.
func (v *Volume) WithHold(hold *Hold) *Volume {
	if v.Hold == hold {
		return v
	}
	next := *v
	next.Hold = hold
	return &next
}

// Restored returns the volume as it comes out of a backup: nothing that it was in the middle of is taken on trust.
func (v *Volume) Restored(now time.Time) *Volume {
	if v.Vacant() {
		return v
	}
	if !v.Swapped().KeepUntil.IsZero() {
		v = v.WithSwap(func(s *Swap) { s.Doubted = true })
	}
	if v.Creation != nil {
		next, creation := *v, *v.Creation
		creation.Progress.Uncertain = true
		next.Creation, v = &creation, &next
	}
	switch {
	case v.Deletion != nil:
		return v.WithHold(&Hold{Kind: HoldDelete, Since: now})
	case v.Creation != nil && v.Owner == "":
		return v.WithHold(&Hold{Kind: HoldCreate, Since: now})
	case v.Offered:
		return v.WithHold(&Hold{Kind: HoldOffer, Since: now})
	}
	return v
}
