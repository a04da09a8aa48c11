//go:build linux

package e2e

import (
	"encoding/json"
	"net/http"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
)

const sdkUpdatedJob = `
variable "release" { type = string }
job "web" {
  meta { pack = "web" }
  group "group" {
    update {
      min_healthy_time = "0s"
      canary           = 1
    }
    scaling { max = 2 }
    task "task" {
      driver = "exec"
      config {
        command = "/bin/worker"
        args    = ["space", "/local"]
      }
      env { RELEASE = var.release }
    }
  }
}`

func (s sdk) release(name string) *nomad.Job {
	return value(s.Jobs().ParseHCLOpts(&nomad.JobsParseRequest{JobHCL: sdkUpdatedJob, Variables: `release = "` + name + `"`}))(s.t)
}

func (s sdk) awaitDeployment(version uint64, what string, met func(*nomad.Deployment) bool) (d *nomad.Deployment) {
	s.t.Helper()
	s.w.Until("a deployment "+what, func() bool {
		d = withMeta(s.Jobs().LatestDeployment("web", nil))(s.t)
		return d != nil && d.JobVersion == version && met(d)
	})
	return d
}

func succeeded(d *nomad.Deployment) bool { return d.Status == nomad.DeploymentStatusSuccessful }

func TestNomadsSDKPlansDeploysAndReverts(t *testing.T) {
	t.Parallel()
	s := startWithSDK(t)
	plan := withMeta(s.Jobs().Plan(s.release("1"), true, nil))(t)
	must.Eq(t, "Added", plan.Diff.Type)
	must.Eq(t, 1, plan.Annotations.DesiredTGUpdates["group"].Place)
	withMeta(s.Jobs().Register(s.release("1"), nil))(t)
	s.awaitDeployment(0, "that has succeeded", succeeded)
	must.Eq(t, "None", withMeta(s.Jobs().Plan(s.release("1"), true, nil))(t).Diff.Type)
	must.Len(t, 1, withMeta(s.Jobs().List(&nomad.QueryOptions{Filter: `Meta.pack == "web"`}))(t))
	must.Len(t, 0, withMeta(s.Jobs().List(&nomad.QueryOptions{Filter: `Meta.pack == "other"`}))(t))
	must.Len(t, 0, withMeta(s.Jobs().List(&nomad.QueryOptions{Filter: `ParameterizedJob is not nil or Periodic is not nil`}))(t))

	plan = withMeta(s.Jobs().Plan(s.release("2"), true, nil))(t)
	must.Eq(t, "Edited", plan.Diff.Type)
	must.Eq(t, 1, plan.Annotations.DesiredTGUpdates["group"].Canary)
	withMeta(s.Jobs().EnforceRegister(s.release("2"), plan.JobModifyIndex, nil))(t)
	d := s.awaitDeployment(1, "with a healthy canary", func(d *nomad.Deployment) bool { return d.TaskGroups["group"].HealthyAllocs == 1 })
	canary := withMeta(s.Deployments().Allocations(d.ID, nil))(t)[0]
	must.True(t, canary.DeploymentStatus.Canary)
	withMeta(s.Deployments().PromoteAll(d.ID, nil))(t)
	s.awaitDeployment(1, "that has succeeded", succeeded)

	alloc := withMeta(s.Allocations().Info(canary.ID, nil))(t)
	must.NoError(t, s.Allocations().Restart(alloc, "task", nil))
	s.w.Until("the task to run again", func() bool {
		task := withMeta(s.Allocations().Info(alloc.ID, nil))(t).TaskStates["task"]
		return task.Restarts == 1 && task.State == "running"
	})
	must.NoError(t, s.Allocations().Signal(alloc, nil, "task", "SIGCONT"))
	must.Error(t, s.Allocations().Signal(alloc, nil, "missing", "SIGCONT"))

	withMeta(s.Jobs().Revert("web", 0, new(uint64(1)), nil, "", ""))(t)
	versions, diffs, _, err := s.Jobs().Versions("web", true, nil)
	must.NoError(t, err)
	must.Len(t, 3, versions)
	must.Len(t, 2, diffs)
	must.Eq(t, "1", versions[0].TaskGroups[0].Tasks[0].Env["RELEASE"])
	must.True(t, *versions[1].Stable)
}

func TestNomadsSDKManagesRolesPoolsAndVariables(t *testing.T) {
	t.Parallel()
	s := startWithSDK(t)
	value(s.NodePools().Register(&nomad.NodePool{Name: "fast", Meta: map[string]string{"disk": "nvme"}}, nil))(t)
	value(s.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "pools", Rules: `node_pool "fast" { policy = "read" }`}, nil))(t)
	role := withMeta(s.ACLRoles().Create(&nomad.ACLRole{Name: "viewer", Policies: []*nomad.ACLRolePolicyLink{{Name: "pools"}}}, nil))(t)
	token := withMeta(s.ACLTokens().Create(&nomad.ACLToken{Type: "client", Roles: []*nomad.ACLTokenRoleLink{{Name: "viewer"}}}, nil))(t)
	must.Eq(t, token.SecretID, withMeta(s.ACLTokens().Info(token.AccessorID, nil))(t).SecretID)

	viewer := sdkAt(t, s.w, s.w.B, token.SecretID)
	must.Eq(t, "nvme", withMeta(viewer.NodePools().Info("fast", nil))(t).Meta["disk"])
	must.Len(t, 1, withMeta(viewer.NodePools().List(nil))(t))
	_, err := viewer.NodePools().Delete("fast", nil)
	must.Eq(t, http.StatusForbidden, sdkStatus(err))
	value(s.ACLRoles().Delete(role.ID, nil))(t)
	_, _, err = viewer.NodePools().Info("fast", nil)
	must.Eq(t, http.StatusForbidden, sdkStatus(err))
	value(s.NodePools().Delete("fast", nil))(t)

	withMeta(s.Variables().Create(&nomad.Variable{Path: "pack", Items: map[string]string{"a": "b"}}, nil))(t)
	must.Eq(t, "b", withMeta(s.Variables().Read("pack", nil))(t).Items["a"])

	node := s.w.A.NodeID()
	value(s.Nodes().Meta().Apply(&nomad.NodeMetaApplyRequest{NodeID: node, Meta: map[string]*string{"rack": new("7")}}, nil))(t)
	s.w.Until("the servers to know the node's meta", func() bool { return withMeta(s.Nodes().Info(node, nil))(t).Meta["rack"] == "7" })
}

func TestNomadsSDKRotatesKeysDeletesAServiceAndPlansHiddenChanges(t *testing.T) {
	t.Parallel()
	s := startWithSDK(t)
	first := withMeta(s.Keyring().List(nil))(t)[0]
	next := withMeta(s.Keyring().Rotate(&nomad.KeyringRotateOptions{Full: true}, nil))(t)
	states := map[string]nomad.RootKeyState{}
	for _, key := range withMeta(s.Keyring().List(nil))(t) {
		states[key.KeyID] = key.State
	}
	must.Eq(t, map[string]nomad.RootKeyState{first.KeyID: "inactive", next.KeyID: "active"}, states)

	job := s.release("1")
	job.TaskGroups[0].Services = []*nomad.Service{{Name: "web", Provider: "nomad"}}
	withMeta(s.Jobs().Register(job, nil))(t)
	s.awaitDeployment(0, "that has succeeded", succeeded)
	s.w.Until("the service", func() bool { return len(withMeta(s.Services().Get("web", nil))(t)) == 1 })
	value(s.Services().Delete("web", withMeta(s.Services().Get("web", nil))(t)[0].ID, nil))(t)
	must.SliceEmpty(t, withMeta(s.Services().Get("web", nil))(t))

	job.TaskGroups[0].Update, job.TaskGroups[0].Count = nil, new(0)
	options := &nomad.CSIMountOptions{MountFlags: []string{"password=old"}}
	job.TaskGroups[0].Volumes = map[string]*nomad.VolumeRequest{
		"data": {Name: "data", Type: "csi", Source: "data", AccessMode: "single-node-writer", AttachmentMode: "file-system", MountOptions: options},
	}
	withMeta(s.Jobs().Register(job, nil))(t)
	must.Eq(t, "None", withMeta(s.Jobs().Plan(job, true, nil))(t).Diff.Type)
	options.MountFlags[0] = "password=new"
	diff := string(value(json.Marshal(withMeta(s.Jobs().Plan(job, true, nil))(t).Diff))(t))
	must.StrContains(t, diff, "(changed)")
	must.StrNotContains(t, diff, "password")
}
