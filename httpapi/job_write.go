package httpapi

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

// jobRequest reads a job, and checks the route's permission in the namespace that it would be written to.
func (c *call) jobRequest() (*api.JobRequest, error) {
	var request api.JobRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	job := request.Job
	if job == nil {
		return nil, invalid("Job is required")
	}
	if c.id() != "" {
		job.ID = new(valueOf(job.ID))
		if err := c.sameID("Job.ID", job.ID); err != nil {
			return nil, err
		}
	}
	if err := c.locate(job); err != nil {
		return nil, err
	}
	return &request, c.require(*job.Namespace, c.route.needs.anyOf...)
}

// locate gives the job the request's namespace and this region, unless it names its own.
func (c *call) locate(job *api.Job) error {
	job.Namespace = new(cmp.Or(valueOf(job.Namespace), c.namespace()))
	// Nomad's tools write "global" for "wherever this is sent".
	if region := valueOf(job.Region); region == "" || region == "global" {
		job.Region = &c.config.Agent.Region
	}
	return c.checkRegion(*job.Region)
}

func registerJob(c *call) (any, error) {
	request, err := c.jobRequest()
	if err != nil {
		return nil, err
	}
	job, warnings, err := convert.Job(request.Job)
	if err != nil {
		return nil, err
	}
	if err := c.mayRun(job); err != nil {
		return nil, err
	}
	job.Submission = keptSource(job, request.Submission)
	before := c.snapshot().Job(job.Key())
	result, err := c.server.Jobs.Register(c.ctx, job, jobs.RegisterOptions{
		EnforceIndex: request.EnforceIndex, JobModifyIndex: request.JobModifyIndex, PreserveCounts: request.PreserveCounts,
	})
	if err != nil {
		return nil, err
	}
	result.Warnings = append(warnings, result.Warnings...)
	reply := c.jobReply(result)
	if after := c.snapshot().Job(job.Key()); after != nil && (before == nil || before.Version != after.Version) {
		reply.Changes = []string{fmt.Sprintf("job %q is at version %d", job.ID, after.Version)}
	}
	return reply, nil
}

// mayRun checks the rights that a job needs beyond that to submit it.
func (c *call) mayRun(job *workload.Job) error {
	if len(job.Plugins()) > 0 && !c.rights.Allows(job.Namespace, acl.RegisterPlugin) {
		return denied("a csi_plugin block needs %s in namespace %q", acl.RegisterPlugin, job.Namespace)
	}
	for _, group := range job.Groups {
		for _, volume := range group.Volumes {
			if lacking := c.lacksFor(job.Namespace, volume); lacking != "" {
				return denied("volume %q of group %q needs %s", volume.Name, group.Name, lacking)
			}
		}
	}
	return nil
}

func (c *call) lacksFor(namespace string, volume *workload.VolumeRequest) string {
	if volume.Type == workload.VolumeHost {
		return c.lacksForHostVolume(volume)
	}
	switch mount := named(acl.MountVolume).and(acl.Plugin, acl.Read); {
	case !mount.metBy(c.rights, namespace):
		return mount.String()
	case volume.Provision != nil && !c.rights.Allows(namespace, acl.WriteVolume):
		return string(acl.WriteVolume) + " for its provision block"
	}
	return ""
}

func (c *call) lacksForHostVolume(volume *workload.VolumeRequest) string {
	if c.rights.AllowsHostVolume(volume.Source, volume.ReadOnly) {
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

func stopJob(c *call) (any, error) {
	purge, err := c.flag("purge")
	if err != nil {
		return nil, err
	}
	before := c.snapshot().Job(c.jobKey())
	result, err := c.server.Jobs.Stop(c.ctx, c.jobKey(), purge)
	if err != nil {
		return nil, err
	}
	reply := c.jobReply(result)
	if before != nil && purge {
		reply.Changes = []string{fmt.Sprintf("job %q is purged", before.ID)}
	} else if before != nil && !before.Stop {
		reply.Changes = []string{fmt.Sprintf("job %q is stopped", before.ID)}
	}
	return reply, nil
}

func (c *call) jobReply(result jobs.Result) *api.JobReply {
	c.setIndex(result.Index)
	return &api.JobReply{
		EvalID: string(result.Eval), EvalCreateIndex: result.Index, JobModifyIndex: result.JobModifyIndex,
		Outcome: api.Outcome{Warnings: lines(result.Warnings)},
	}
}

func validateJob(c *call) (any, error) {
	request, err := c.jobRequest()
	if err != nil {
		return nil, err
	}
	_, warnings, err := convert.Job(request.Job)
	verdict := &api.JobValidation{DriverConfigValidated: true, Warnings: lines(warnings)}
	if err != nil {
		verdict.Error, verdict.ValidationErrors = err.Error(), strings.Split(err.Error(), "\n")
	}
	return verdict, nil
}

func parseJob(c *call) (any, error) {
	var request api.JobParseRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	file, err := jobspec.Read("JobHCL", []byte(request.JobHCL), jobspec.Options{VarText: request.Variables})
	if err != nil || !request.Canonicalize {
		return file.Job, err
	}
	if err := c.locate(file.Job); err != nil {
		return nil, err
	}
	job, _, err := convert.Job(file.Job)
	if err != nil {
		return nil, file.Locate(err)
	}
	return convert.UnredactedAPIJob(job), nil
}
