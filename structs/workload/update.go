package workload

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const defaultProgressDeadline = 10 * time.Minute

// ProgressLimit is how long a deployment may go with no allocation turning healthy. With zero, the first unhealthy one fails it.
func (p RollPolicy) ProgressLimit() time.Duration {
	if p.ProgressDeadline != nil {
		return *p.ProgressDeadline
	}
	return max(defaultProgressDeadline, 2*p.HealthyDeadline)
}

// needsDeployment names a key that has no meaning without one, or returns "".
func (p RollPolicy) needsDeployment() string {
	switch {
	case p.Canary > 0:
		return "canary"
	case p.RevertData:
		return "revert_data"
	case p.HealthCheck == ByHand:
		return "health_check"
	case p.AutoRevert:
		return "auto_revert"
	}
	return ""
}

// WrittenVolumes returns the blocks whose data a revert brings back.
func (g *Group) WrittenVolumes() []*VolumeRequest {
	return slices.DeleteFunc(g.LastingVolumes(), func(r *VolumeRequest) bool { return r.Access().ReadOnly })
}

// Runs reports whether an allocation of the group under the other version, which may be nil, runs just what it would under this one.
func (j *Job) Runs(other *Job, group string) bool {
	return other != nil && !j.NeedsRestart(other, group)
}

// SameChecks reports whether the health of one group's allocation holds for the other's.
func (g *Group) SameChecks(other *Group) bool {
	return deepEqual(reflect.ValueOf(g.checks()), reflect.ValueOf(other.checks()), changeNone)
}

func (g *Group) checks() (all []Check) {
	services := slices.Clone(g.Services)
	for _, task := range g.Tasks {
		services = append(services, task.Services...)
	}
	for _, service := range services {
		all = append(all, service.Checks...)
	}
	return all
}

func (j *Job) validateUpdate(g *Group) error {
	p := g.Update
	switch key := p.needsDeployment(); {
	case j.Type.Finishes() && key != "":
		return errs.InvalidKey(key, "%s needs a deployment, which a %s job does not have", key, j.Type)
	case j.Type != JobService && (p.Canary > 0 || p.RevertData):
		return errs.InvalidKey(key, "%s is only for a service job", key)
	}
	return cmp.Or(g.CheckCanary(g), g.validateRevertData())
}

// CheckCanary refuses a canary that could not run beside an allocation of the old group, which may be nil.
func (g *Group) CheckCanary(old *Group) error {
	if g.Update.Canary == 0 || old == nil {
		return nil
	}
	for _, request := range g.Volumes {
		held := slices.ContainsFunc(old.LastingVolumes(), func(r *VolumeRequest) bool {
			return request.Type == VolumeCSI && r.Source == request.Source && r.PerAlloc == request.PerAlloc && r.Access().Excludes(request.Access())
		})
		if held || request.exclusiveOnHost() || request.Sticky {
			return errs.InvalidKey("canary", "a canary would need volume %q while the allocation that it replaces still has it to itself: remove canary, and use auto_revert", request.Name)
		}
	}
	return nil
}

func (g *Group) validateRevertData() error {
	if !g.Update.RevertData {
		return nil
	}
	if g.Update.Canary > 0 {
		return errs.InvalidKey("revert_data", "revert_data cannot go with canary, as the old version has to stop before the snapshot")
	}
	for _, request := range g.Volumes {
		switch {
		case request.Access().ReadOnly || request.Ephemeral():
		case request.Type == VolumeHost:
			return errs.InvalidKey("revert_data", "revert_data cannot bring back volume %q, which is a host volume", request.Name)
		case g.Count > 1 && !request.PerAlloc:
			return errs.InvalidKey("revert_data", "revert_data cannot bring back volume %q, as the group's allocations share it", request.Name)
		}
	}
	if len(g.WrittenVolumes()) == 0 {
		return errs.InvalidKey("revert_data", "revert_data has nothing to bring back: that takes a CSI volume that the group writes to, and that is not ephemeral")
	}
	return nil
}
