package workload

import "slices"

// StickyVolumes returns the host volume blocks that tie the replacement of an allocation to that one's node
// under this version of the job. The allocation may be nil. That of a purged job with the same ID ties nothing.
func (j *Job) StickyVolumes(previous *Allocation) (tying []*VolumeRequest) {
	if j == nil || previous == nil || previous.Untied || previous.CreateIndex < j.CreateIndex || j.Group(previous.GroupName) == nil {
		return nil
	}
	for _, request := range j.Group(previous.GroupName).Volumes {
		if request.Sticky && previous.hostBlock(request.SourceFor(previous.Index, "")) != nil {
			tying = append(tying, request)
		}
	}
	return tying
}

// StickyVolume returns the source of the first of StickyVolumes, or "".
func (j *Job) StickyVolume(previous *Allocation) string {
	if tying := j.StickyVolumes(previous); len(tying) > 0 {
		return tying[0].SourceFor(previous.Index, "")
	}
	return ""
}

// HostVolumeID returns the ID of the dynamic host volume that the allocation has under the name, or "".
func (a *Allocation) HostVolumeID(source string) string {
	if block := a.hostBlock(source); block != nil {
		return a.HostVolumes[block.Name]
	}
	return ""
}

func (a *Allocation) hostBlock(source string) *VolumeRequest {
	blocks := a.Group().Volumes
	if i := slices.IndexFunc(blocks, func(b *VolumeRequest) bool { return b.Type == VolumeHost && b.SourceFor(a.Index, "") == source }); i >= 0 {
		return blocks[i]
	}
	return nil
}
