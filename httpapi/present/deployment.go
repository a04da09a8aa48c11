package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func Deployment(d *workload.Deployment) *api.Deployment {
	return &api.Deployment{
		ID: string(d.ID), Namespace: d.Namespace, JobID: d.JobID,
		JobVersion: d.JobVersion, JobModifyIndex: d.JobIndex, JobSpecModifyIndex: d.JobIndex, JobCreateIndex: d.JobCreateIndex,
		Status: string(d.Status), StatusDescription: d.Describe(), Indexes: Indexes(d.CreateIndex, d.ModifyIndex), Times: Times(d.CreatedAt, d.ModifiedAt),
		TaskGroups: eachValue(d.Groups, func(g workload.GroupDeployment) *api.DeploymentState {
			return &api.DeploymentState{
				PlacedCanaries: Each(g.Canaries, func(id structs.AllocID) string { return string(id) }),
				AutoRevert:     g.AutoRevert, Promoted: g.Promoted, ProgressDeadline: g.ProgressDeadline, RequireProgressBy: g.ProgressBy,
				DesiredCanaries: g.DesiredCanaries, DesiredTotal: g.Desired, PlacedAllocs: g.Placed, HealthyAllocs: g.Healthy, UnhealthyAllocs: g.Unhealthy,
			}
		}),
	}
}
