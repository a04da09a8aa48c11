package workload

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

// JobType says how a job's allocations are placed and when they are done.
type JobType string

// The types of job.
const (
	JobService JobType = "service"
	JobBatch   JobType = "batch"
	JobSystem  JobType = "system"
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
	// Constraints, Affinities and Meta add to those of groups and tasks.
	Constraints []Constraint `change:"inplace"`
	Affinities  []Affinity   `change:"inplace"`
	Meta        map[string]string
	Groups      []*Group

	// Submission is the text that the job was read from, if the caller sent it.
	Submission *Submission `change:"none"`

	// The servers set the rest.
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

// Operator compares the two sides of a constraint, in Nomad's spelling.
type Operator string

// Constraint limits the nodes that an allocation may run on.
type Constraint struct {
	Attribute string
	Operator  Operator
	Value     string
}

// Affinity is a constraint that only weighs, from -100 to 100.
type Affinity struct {
	Constraint Constraint
	Weight     int
}
