package workload

import (
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

func (j *Job) validateVolumes(g *Group) error {
	err := eachBlock("volume", g.Volumes, func(r *VolumeRequest) string { return r.Name },
		func(r *VolumeRequest) error { return r.validate(j.Type, g.Count) })
	if err != nil {
		return err
	}
	for i, request := range g.Volumes {
		for _, earlier := range g.Volumes[:i] {
			if source, same := request.overlap(g.Count, earlier, g.Count); same {
				err := errs.InvalidKey("source", "volumes %q and %q both name the source %q: declare it once, and give it several volume_mount blocks",
					earlier.Name, request.Name, source)
				return errs.Under(errs.Key{Name: "volume", Label: request.Name}, "", err)
			}
		}
	}
	return nil
}

// validateSharedVolumes refuses groups of a job that never ends which could never hold their volumes together.
func (j *Job) validateSharedVolumes() error {
	type use struct {
		group   *Group
		request *VolumeRequest
	}
	uses := map[string][]use{}
	for _, group := range j.Groups {
		if j.Type.Finishes() || group.Count == 0 {
			continue
		}
		for _, request := range group.Volumes {
			if request.Type != VolumeCSI || request.Ephemeral() {
				continue
			}
			source := request.SourceFor(0, "")
			for _, other := range uses[source] {
				if other.request.Access().Excludes(request.Access()) {
					err := errs.InvalidKey("source", "groups %q and %q both need volume %q, but cannot hold it together as (%s) and (%s)",
						other.group.Name, group.Name, source, other.request.Capability, request.Capability)
					return errs.Under(errs.Key{Name: "group", Label: group.Name}, "", errs.Under(errs.Key{Name: "volume", Label: request.Name}, "", err))
				}
			}
			uses[source] = append(uses[source], use{group, request})
		}
	}
	return nil
}

// overlap returns a CSI volume that both blocks name, given their groups' counts.
func (r *VolumeRequest) overlap(count int, other *VolumeRequest, otherCount int) (string, bool) {
	switch {
	case r.Type != VolumeCSI || other.Type != VolumeCSI:
		return "", false
	case r.PerAlloc == other.PerAlloc || r.Ephemeral() || other.Ephemeral():
		return r.Source, r.Source == other.Source
	case other.PerAlloc:
		return other.overlap(otherCount, r, count)
	}
	digits := strings.TrimSuffix(strings.TrimPrefix(other.Source, r.Source+"["), "]")
	index, err := strconv.Atoi(digits)
	return other.Source, err == nil && index >= 0 && index < count && r.SourceFor(index, "") == other.Source
}
