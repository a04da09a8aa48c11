package workload

import (
	"cmp"
	"errors"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// JobType says how a job's allocations are placed and when they are done.
type JobType string

// The types of job.
const (
	JobService  JobType = "service"
	JobBatch    JobType = "batch"
	JobSystem   JobType = "system"
	JobSysbatch JobType = "sysbatch"
)

// OnEveryNode reports whether a group has one allocation on each node that suits it, and no count.
func (t JobType) OnEveryNode() bool { return t == JobSystem || t == JobSysbatch }

// Finishes reports whether an allocation's work is done once its main tasks have ended well.
func (t JobType) Finishes() bool { return t == JobBatch || t == JobSysbatch }

// The node pools that have a meaning of their own.
const (
	// DefaultPool is that of a job or a node that names none.
	DefaultPool = "default"
	// EveryPool lets a job use all nodes.
	EveryPool = "all"
)

// Job is one version of what a user wants to run, with every default filled in
// and every inherited policy copied down. Its status is worked out from its allocations.
type Job struct {
	Namespace, ID, Name string `change:"inplace"`
	Region              string `change:"inplace"`
	Type                JobType
	Priority            int `change:"inplace"`
	// Datacenters may hold * as a wildcard.
	Datacenters []string `change:"inplace"`
	NodePool    string   `change:"inplace"`
	// Constraints, Affinities, Spreads and Meta add to those of groups and tasks.
	Constraints []Constraint `change:"inplace"`
	Affinities  []Affinity   `change:"inplace"`
	Spreads     []Spread     `change:"inplace" codec:",omitempty" since:"2,optional"`
	Meta        map[string]string
	Groups      []*Group
	// A job with either of these runs nothing itself. Launch is set in the jobs that are made from it.
	Periodic      *Periodic      `codec:",omitempty" since:"2"`
	Parameterized *Parameterized `codec:",omitempty" since:"2"`
	Launch        *Launch        `codec:",omitempty" since:"2"`

	// Submission is the text that the job was read from, if the caller sent it.
	Submission *Submission `change:"none"`

	// The servers set the rest. TenantMountOptions is true if a tenant submitted mount options that must not go with a class's credentials.
	TenantMountOptions       bool      `change:"inplace" codec:",omitempty" since:"2,optional"`
	Stop                     bool      `change:"inplace"`
	Version                  uint64    `change:"none"`
	SubmittedAt              time.Time `change:"none"`
	CreateIndex, ModifyIndex uint64    `change:"none"`
}

// Submission is a job's source.
type Submission struct {
	Source, Format, Variables string
	VariableFlags             map[string]string
}

// Key returns the identity of the job.
func (j *Job) Key() structs.JobKey { return structs.JobKey{Namespace: j.Namespace, ID: j.ID} }

// Group returns the group of that name, or nil.
func (j *Job) Group(name string) *Group {
	for _, group := range j.Groups {
		if group.Name == name {
			return group
		}
	}
	return nil
}

// Plugins returns the csi_plugin blocks of all the job's tasks.
func (j *Job) Plugins() []*PluginConfig {
	var all []*PluginConfig
	for _, group := range j.Groups {
		all = append(all, group.Plugins()...)
	}
	return all
}

// Validate checks all that can be checked with no state. The job must have its
// defaults filled in. The error names the block and the field.
func (j *Job) Validate() error {
	// The rest compiles them.
	if err := j.CheckConstraintsSize(); err != nil {
		return err
	}
	if err := cmp.Or(countInRange("datacenters", len(j.Datacenters), 1, maxBlocks), countInRange("groups", len(j.Groups), 1, maxGroups)); err != nil {
		return err
	}
	problems := []error{
		cmp.Or(errs.AtKey("id", structs.ValidateID("job id", j.ID)), errs.AtKey("name", structs.ValidateName("job name", j.Name))),
		structs.Required(structs.ValidateID, "namespace", j.Namespace),
		structs.Optional(structs.ValidateName, "region", j.Region),
		structs.Optional(structs.ValidateName, "node_pool", j.NodePool),
		oneOf("type", j.Type, JobService, JobBatch, JobSystem, JobSysbatch),
		ValidatePriority(j.Priority),
		validatePlacement(j.Constraints, j.Affinities),
		validateSpreads(j.Spreads),
		validateVariables("meta", j.Meta),
		errs.InBlock("periodic", j.Periodic.validate()),
		errs.InBlock("parameterized", j.Parameterized.validate()),
	}
	for _, datacenter := range j.Datacenters {
		problems = append(problems, errs.AtKey("datacenters", structs.ValidateName("datacenters entry", datacenter)))
	}
	if err := errors.Join(append(problems, eachBlock("group", j.Groups, func(g *Group) string { return g.Name }, j.validateGroup))...); err != nil {
		return err
	}
	total := 0
	for _, group := range j.Groups {
		total += group.Count
	}
	return errors.Join(checkRange("the count of all groups together", total, 0, maxJobCount), j.validateSharedVolumes(), j.validateAsParent())
}

// ValidatePriority checks that of a job, or of one dispatch.
func ValidatePriority(priority int) error { return inRange("priority", priority, 1, maxPriority) }
