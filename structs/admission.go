package structs

import (
	"slices"
)

// Excludes reports whether two claims with these accesses cannot hold one volume together.
func (a Access) Excludes(other Access) bool {
	return a.Capability != other.Capability ||
		a.Capability.AccessMode.SingleNode() ||
		a.ExclusiveWriter() && other.ExclusiveWriter()
}

// Holders stands for all the claims that count against a volume's access mode.
// They share one capability, so one reader and one writer from among the taken
// claims, and one of each from among those on their way down, speak for all.
type Holders []*Claim

// Blocker returns a holder that keeps the access out, or nil. One that is still
// taken is returned before one that is on its way down.
func (h Holders) Blocker(access Access) *Claim {
	var blocker *Claim
	for _, holder := range h {
		if holder.Access.Excludes(access) && (blocker == nil || holder.State < blocker.State) {
			blocker = holder
		}
	}
	return blocker
}

// Overlap returns a holder on its way down that excludes a taken one, or nil. Admission allows no such pair,
// but a mount that a node reports after a restore was not admitted.
func (h Holders) Overlap() *Claim {
	for _, leaving := range h {
		excludes := func(c *Claim) bool { return c.State == ClaimTaken && leaving.Access.Excludes(c.Access) }
		if leaving.State > ClaimTaken && slices.ContainsFunc(h, excludes) {
			return leaving
		}
	}
	return nil
}

// Admits reports whether the volume can take the waiting claim now.
func (h Holders) Admits(v *Volume, waiter *Claim) bool {
	return v != nil && v.Phase() == VolumeReady && !v.Swapped().Closed && !waiter.Misplaced && h.Blocker(waiter.Access) == nil
}

// IsNext reports whether only releases that are under way keep the waiter out.
func (h Holders) IsNext(waiter *Claim) bool {
	blocker := h.Blocker(waiter.Access)
	return blocker == nil || blocker.State > ClaimTaken
}

// OpenTo reports whether the allocation may be given a claim, waiting or not.
func (v *Volume) OpenTo(alloc AllocID, c Capability) bool {
	usable := v.Owner == "" && v.Phase() == VolumeReady || v.Owner == alloc && v.Phase() != VolumeTerminating
	return usable && v.Supports(c)
}

// privateLabel gives the files a context that only one container can use.
const privateLabel = "Z"

// Clash names what two claims on one node ask of their shared mount that cannot both hold, or returns "".
// own are the volume's mount options.
func (c *Claim) Clash(other *Claim, own MountOptions) string {
	switch {
	case c.SELinuxLabel != other.SELinuxLabel:
		return "SELinux labels"
	case c.SELinuxLabel == privateLabel:
		return "private SELinux labels (Z)"
	case !own.With(c.MountOptions).Equal(own.With(other.MountOptions)):
		return "mount options"
	}
	return ""
}
