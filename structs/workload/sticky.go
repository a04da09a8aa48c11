package workload

import "slices"

// StickyVolume returns the source of a host volume that ties the replacement of an allocation to that one's node
// under this version of the job, or "". The allocation may be nil. That of a purged job with the same ID ties nothing.
func (j *Job) StickyVolume(previous *Allocation) string {
	if j == nil || previous == nil || previous.CreateIndex < j.CreateIndex || j.Group(previous.GroupName) == nil {
		return ""
	}
	for _, request := range j.Group(previous.GroupName).Volumes {
		source := request.SourceFor(previous.Index, "")
		had := func(old *VolumeRequest) bool {
			return old.Type == VolumeHost && old.SourceFor(previous.Index, "") == source
		}
		if request.Sticky && slices.ContainsFunc(previous.Group().Volumes, had) {
			return source
		}
	}
	return ""
}
