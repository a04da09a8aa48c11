package jobapi

import (
	"cmp"
	"iter"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func listDeployments(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[workload.Deployment, api.Deployment]{
		Rows: snap.Deployments, View: present.Deployment,
		ID:        func(d *workload.Deployment) string { return string(d.ID) },
		Namespace: func(d *workload.Deployment) string { return d.Namespace },
	}.Page(c)
}

func listJobDeployments(c *rest.Call, snap *state.Snapshot) (any, error) {
	return append([]*api.Deployment{}, present.Each(snap.JobDeployments(jobKey(c)), present.Deployment)...), nil
}

// getJobDeployment answers null for none, as Nomad's CLI fails on a 404 here.
func getJobDeployment(c *rest.Call, snap *state.Snapshot) (any, error) {
	if all := snap.JobDeployments(jobKey(c)); len(all) > 0 {
		return present.Deployment(all[0]), nil
	}
	return rest.JSONNull, nil
}

// findDeployment finds the URL's in any namespace. One that the token cannot read does not exist.
func findDeployment(c *rest.Call, snap *state.Snapshot) (*workload.Deployment, error) {
	d := snap.Deployment(workload.DeploymentID(c.ID()))
	if d == nil || !c.May(d.Namespace) && !c.ReadsJobs(d.Namespace) {
		return nil, rest.NotFound("deployment", c.ID())
	}
	return d, c.Require(d.Namespace, c.Needs.AnyOf...)
}

func getDeployment(c *rest.Call, snap *state.Snapshot) (any, error) {
	d, err := findDeployment(c, snap)
	if err != nil {
		return nil, err
	}
	return present.Deployment(d), nil
}

func listDeploymentAllocs(c *rest.Call, snap *state.Snapshot) (any, error) {
	d, err := findDeployment(c, snap)
	if err != nil {
		return nil, err
	}
	list := present.AllocListing(snap, state.AllocQuery{Job: d.JobKey()})
	ofJob := list.Rows
	list.Rows = func(page state.Page) iter.Seq[*workload.Allocation] {
		return rest.Where(ofJob(page), func(a *workload.Allocation) bool { return a.JobIndex == d.JobIndex })
	}
	return list.Page(c)
}

func steerDeployment(action state.DeploymentAction) rest.Handler {
	return func(c *rest.Call) (any, error) {
		var request api.DeploymentRequest
		d, err := findDeployment(c, c.Snapshot())
		if err == nil && len(c.Body) > 0 {
			err = cmp.Or(c.Decode(&request), c.SameID("DeploymentID", &request.DeploymentID))
		}
		if err != nil {
			return nil, err
		}
		cmd := &state.SteerDeployment{ID: d.ID, Action: action}
		switch ids := func(id string) structs.AllocID { return structs.AllocID(id) }; {
		case action == state.PauseDeployment && !request.Pause:
			cmd.Action = state.ResumeDeployment
		case action == state.PromoteDeployment && !request.All && len(request.Groups) == 0:
			return nil, rest.Invalid("give All, or the Groups to promote")
		case action == state.PromoteDeployment && !request.All:
			cmd.Groups = slices.Compact(slices.Sorted(slices.Values(request.Groups)))
		case action == state.JudgeDeployment:
			cmd.Healthy, cmd.Unhealthy = present.Each(request.HealthyAllocationIDs, ids), present.Each(request.UnhealthyAllocationIDs, ids)
		}
		index, revertedTo, err := c.Server.Jobs.Steer(c.Context, cmd)
		if err != nil {
			return nil, err
		}
		c.SetIndex(index)
		return &api.DeploymentReply{DeploymentModifyIndex: index, RevertedJobVersion: revertedTo}, nil
	}
}
