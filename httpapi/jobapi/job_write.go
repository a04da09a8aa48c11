package jobapi

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/forecast"
	"github.com/pannier-io/pannier/structs/workload"
)

// readJobRequest reads a job, and checks the route's permission in the namespace that it would be written to.
func readJobRequest(c *rest.Call) (*api.JobRequest, error) {
	var request api.JobRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	job := request.Job
	if job == nil {
		return nil, rest.Invalid("Job is required")
	}
	if c.ID() != "" {
		job.ID = new(present.ValueOf(job.ID))
		if err := c.SameID("Job.ID", job.ID); err != nil {
			return nil, err
		}
	}
	if err := locate(c, job); err != nil {
		return nil, err
	}
	return &request, c.Require(*job.Namespace, c.Needs.AnyOf...)
}

// locate gives the job the request's namespace and this region, unless it names its own.
func locate(c *rest.Call, job *api.Job) error {
	job.Namespace = new(cmp.Or(present.ValueOf(job.Namespace), c.Namespace()))
	// Nomad's tools write "global" for "wherever this is sent".
	if region := present.ValueOf(job.Region); region == "" || region == "global" {
		job.Region = &c.Config.Region
	}
	return c.CheckRegion(*job.Region)
}

// readSubmission returns a valid job that the caller may run.
func readSubmission(c *rest.Call) (request *api.JobRequest, job *workload.Job, warnings []string, err error) {
	if request, err = readJobRequest(c); err == nil {
		job, warnings, err = convert.Job(request.Job)
	}
	if err == nil {
		err = cmp.Or(mayRun(c, job), checkMountOptions(c, job))
	}
	return request, job, warnings, err
}

func registerJob(c *rest.Call) (any, error) {
	request, job, warnings, err := readSubmission(c)
	if err != nil {
		return nil, err
	}
	job.Submission = keptSource(job, request.Submission)
	before := c.Snapshot().Job(job.Key())
	result, err := c.Server.Jobs.Register(c.Context, job, jobs.RegisterOptions{
		EnforceIndex: request.EnforceIndex, JobModifyIndex: request.JobModifyIndex, PreserveCounts: request.PreserveCounts,
		Caller: c.Caller(job.Namespace),
	})
	if err != nil {
		return nil, err
	}
	result.Warnings = append(warnings, result.Warnings...)
	reply := jobReply(c, result)
	if after := c.Snapshot().Job(job.Key()); after != nil && (before == nil || before.Version != after.Version) {
		reply.Changes = []string{fmt.Sprintf("job %q is at version %d", job.ID, after.Version)}
	}
	return reply, nil
}

// mayRun checks the rights that a job needs beyond that to submit it.
func mayRun(c *rest.Call, job *workload.Job) error {
	if len(job.Plugins()) > 0 && !c.Rights.Allows(job.Namespace, acl.RegisterPlugin) {
		return rest.Denied("a csi_plugin block needs %s in namespace %q", acl.RegisterPlugin, job.Namespace)
	}
	if pool := cmp.Or(job.NodePool, workload.DefaultPool); !c.Rights.AllowsNodePool(pool) || pool == workload.EveryPool && !c.Rights.AllowsEveryNodePool() {
		return rest.Denied("a node_pool rule denies nodes of the pool %q", pool)
	}
	for _, group := range job.Groups {
		if group.Backup != nil && !c.Rights.Allows(job.Namespace, acl.WriteBackup) {
			return rest.Denied("the backup block of group %q needs %s in namespace %q", group.Name, acl.WriteBackup, job.Namespace)
		}
		if group.Update.RevertData && (!c.Rights.Allows(job.Namespace, acl.WriteBackup) || !c.Rights.Allows(job.Namespace, acl.RestoreBackup)) {
			return rest.Denied("revert_data in group %q needs %s and %s in namespace %q", group.Name, acl.WriteBackup, acl.RestoreBackup, job.Namespace)
		}
		for _, volume := range group.Volumes {
			if lacking := lacksFor(c, job.Namespace, volume); lacking != "" {
				return rest.Denied("volume %q of group %q needs %s", volume.Name, group.Name, lacking)
			}
		}
		if err := checkHostParts(c, job, group); err != nil {
			return err
		}
	}
	return nil
}

func checkHostParts(c *rest.Call, job *workload.Job, group *workload.Group) error {
	for _, volume := range group.Volumes {
		if part := deniedPart(c, job, group, volume); part != "" {
			return rest.Denied("volume %q of group %q would mount %q, which a host_volume rule denies", volume.Name, group.Name, part)
		}
	}
	return nil
}

// deniedPart names a denied one of the host volumes that a per_alloc block stands for, or returns "".
func deniedPart(c *rest.Call, job *workload.Job, group *workload.Group, volume *workload.VolumeRequest) string {
	if volume.Type != workload.VolumeHost || !volume.PerAlloc {
		return ""
	}
	count := group.Count
	// The request may ask to keep the stored count.
	if old := c.Snapshot().Job(job.Key()); old != nil && old.Group(group.Name) != nil {
		count = max(count, old.Group(group.Name).Count)
	}
	for index := range count {
		if part := volume.SourceFor(index, ""); c.Rights.DeniesHostVolumePart(volume.Source, part) {
			return part
		}
	}
	return ""
}

// checkMountOptions marks a job whose mount options must not go with a class's credentials, and refuses
// it if they would now. The scheduler sees to the volumes and classes that come later.
func checkMountOptions(c *rest.Call, job *workload.Job) error {
	if c.Caller(job.Namespace).MaySteer() {
		return nil
	}
	snap := c.Snapshot()
	for _, group := range job.Groups {
		for _, request := range group.Volumes {
			key := request.MountOptions.SteeringKey()
			if key == "" {
				continue
			}
			job.TenantMountOptions = true
			var class *structs.VolumeClass
			if v := snap.Source(structs.VolumeKey{Namespace: job.Namespace, ID: request.SourceFor(0, "")}); v != nil {
				class = v.Origin
			} else if request.Provision != nil {
				class = snap.ProvisionClass(request.Provision)
			}
			if err := class.RefuseSteering(key); err != nil {
				return err
			}
		}
	}
	return nil
}

func lacksFor(c *rest.Call, namespace string, volume *workload.VolumeRequest) string {
	if volume.Type == workload.VolumeHost {
		return lacksForHostVolume(c, volume)
	}
	switch mount := rest.Named(acl.MountVolume).And(acl.Plugin, acl.Read); {
	case !mount.MetBy(c.Rights, namespace):
		return mount.String()
	case volume.Provision != nil && !c.Rights.Allows(namespace, acl.WriteVolume):
		return string(acl.WriteVolume) + " for its provision block"
	case volume.Grow != nil && !c.Rights.Allows(namespace, acl.WriteVolume):
		return string(acl.WriteVolume) + " for its grow block"
	}
	return ""
}

func lacksForHostVolume(c *rest.Call, volume *workload.VolumeRequest) string {
	if c.Rights.AllowsHostVolume(volume.Source, volume.ReadOnly) {
		return ""
	}
	return fmt.Sprintf("a host_volume rule that lets it mount %q in that way", volume.Source)
}

// keptSource drops a source that may spell out mount flags. They can be built
// from variables and functions, so no part of the text is safe to show.
func keptSource(job *workload.Job, given *api.JobSubmission) *workload.Submission {
	if given == nil || given.Source == "" || strings.Contains(given.Source, "mount_flags") {
		return nil
	}
	size := len(given.Source) + len(given.Format) + len(given.Variables)
	for name, value := range given.VariableFlags {
		size += len(name) + len(value)
	}
	if size > jobspec.MaxSize {
		return nil
	}
	for _, group := range job.Groups {
		for _, volume := range group.Volumes {
			if len(volume.MountOptions.Flags) > 0 {
				return nil
			}
		}
	}
	return &workload.Submission{Source: given.Source, Format: given.Format, Variables: given.Variables, VariableFlags: given.VariableFlags}
}

func stopJob(c *rest.Call) (any, error) {
	purge, err := c.Params.Flag("purge")
	if err != nil {
		return nil, err
	}
	before := c.Snapshot().Job(jobKey(c))
	result, err := c.Server.Jobs.Stop(c.Context, jobKey(c), purge)
	if err != nil {
		return nil, err
	}
	reply := jobReply(c, result)
	if before != nil && purge {
		reply.Changes = []string{fmt.Sprintf("job %q is purged", before.ID)}
	} else if before != nil && !before.Stop {
		reply.Changes = []string{fmt.Sprintf("job %q is stopped", before.ID)}
	}
	return reply, nil
}

func jobReply(c *rest.Call, result jobs.Result) *api.JobReply {
	c.SetIndex(result.Index)
	return &api.JobReply{
		EvalID: string(result.Eval), EvalCreateIndex: result.Index, JobModifyIndex: result.JobModifyIndex,
		Outcome: api.Outcome{Warnings: present.Lines(result.Warnings)},
	}
}

func validateJob(c *rest.Call) (any, error) {
	request, err := readJobRequest(c)
	if err != nil {
		return nil, err
	}
	job, warnings, err := convert.Job(request.Job)
	if err == nil {
		warnings = append(warnings, c.Server.Jobs.Warnings(job)...)
	}
	validation := &api.JobValidation{DriverConfigValidated: true, Warnings: present.Lines(warnings)}
	if err != nil {
		validation.Error, validation.ValidationErrors = err.Error(), strings.Split(err.Error(), "\n")
	} else {
		validation.Forecasts = convert.APIForecasts(forecasts(c, job))
	}
	return validation, nil
}

// forecasts tells a caller who may not read volumes nothing of them, or of the cluster's plugins.
func forecasts(c *rest.Call, job *workload.Job) []forecast.Forecast {
	fc := c.Server.Volumes.Forecaster(c.Snapshot(), c.Server.Nodes.Timeout())
	if !c.Rights.Allows(job.Namespace, rest.ReadVolume...) {
		return forecast.OfJob(job, fc.Settings.Defaults, fc.Timeout)
	}
	return fc.Job(job)
}

func parseJob(c *rest.Call) (any, error) {
	var request api.JobParseRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	file, err := jobspec.Read("JobHCL", []byte(request.JobHCL), jobspec.Options{VarText: request.Variables})
	if err != nil {
		return nil, err
	} else if !request.Canonicalize {
		return file.Job, nil
	}
	if err := locate(c, file.Job); err != nil {
		return nil, err
	}
	job, _, err := convert.Job(file.Job)
	if err != nil {
		return nil, file.Locate(err)
	}
	return convert.UnredactedAPIJob(job), nil
}
