package convert

import (
	"github.com/google/uuid"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// scaling has min and count stand in for each other.
func (b block) scaling(given *api.TaskGroup, group *workload.Group) {
	s := given.Scaling
	if s == nil {
		return
	}
	if given.Count == nil {
		group.Count = valueOr(s.Min, group.Count)
	}
	group.Scaling = &workload.Scaling{Min: valueOr(s.Min, group.Count), Max: valueOr(s.Max, -1), Enabled: valueOr(s.Enabled, true), Policy: b.config(s.Policy)}
}

// APIScalingPolicy returns nil for a group that has none. Its ID follows from the names, so nothing has to store it.
func APIScalingPolicy(job *workload.Job, group *workload.Group) *api.ScalingPolicy {
	s := group.Scaling
	if s == nil {
		return nil
	}
	return &api.ScalingPolicy{
		Min: &s.Min, Max: &s.Max, Enabled: &s.Enabled, Policy: apiConfig(s.Policy), Type: "horizontal",
		ID: uuid.NewSHA1(uuid.Nil, []byte(job.Key().String()+"/"+group.Name)).String(), Namespace: job.Namespace,
		Target:      map[string]string{"Namespace": job.Namespace, "Job": job.ID, "Group": group.Name},
		CreateIndex: job.CreateIndex, ModifyIndex: job.ModifyIndex,
	}
}
