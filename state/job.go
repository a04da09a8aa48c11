package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var jobs = &table[workload.Job]{
	id: jobTable, name: "jobs",
	key: func(j *workload.Job) key { return jobKey(j.Key()) },
	indexes: map[string]index[workload.Job]{
		"token": when(func(j *workload.Job) bool { return j.Launch != nil && j.Launch.Token != "" },
			func(j *workload.Job) key { return keyOf(j.Namespace, j.Launch.Parent, j.Launch.Token) }),
		"pool": when(func(j *workload.Job) bool { return !j.IsCopier() }, func(j *workload.Job) key { return keyOf(j.NodePool) }),
		"scaling": when(func(j *workload.Job) bool {
			return slices.ContainsFunc(j.Groups, func(g *workload.Group) bool { return g.Scaling != nil })
		}, func(j *workload.Job) key { return jobKey(j.Key()) }),
	},
	multiIndexes: map[string]multiIndex[workload.Job]{
		"source":     sourceKeys,
		"repository": repositoryKeys,
		"plugin": func(j *workload.Job) (keys []key) {
			var ids queue[structs.PluginID]
			for _, plugin := range j.Plugins() {
				ids.add(plugin.ID)
			}
			for _, id := range ids.items {
				if !j.Stop {
					keys = append(keys, keyOf(string(id)))
				}
			}
			return keys
		},
	},
	stamp: func(j, old *workload.Job, c *Changes) {
		if j.CreateIndex, j.ModifyIndex = c.Index, c.Index; old != nil {
			j.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[workload.Job] { return &c.Jobs },
}

func jobKey(k structs.JobKey) key { return keyOf(k.Namespace, k.ID) }

// Job returns the latest version of one job.
func (s *Snapshot) Job(k structs.JobKey) *workload.Job { return jobs.get(s, jobKey(k)) }

// Jobs lists jobs by namespace and ID.
func (s *Snapshot) Jobs(p Page) iter.Seq[*workload.Job] { return jobs.byName(s, primary, key{}, p) }

// UserJobs is Jobs without those of copiers.
func (s *Snapshot) UserJobs(p Page) iter.Seq[*workload.Job] {
	return filter(s.Jobs(p), func(j *workload.Job) bool { return !j.IsCopier() })
}

// PluginJobs lists the jobs that run the plugin and are not stopped.
func (s *Snapshot) PluginJobs(id structs.PluginID) iter.Seq[*workload.Job] {
	return jobs.list(s, "plugin", keyOf(string(id)))
}

// ScalingJobs lists those that have a scaling block, by namespace and ID.
func (s *Snapshot) ScalingJobs() iter.Seq[*workload.Job] { return jobs.list(s, "scaling", key{}) }

func (s *Snapshot) needJob(k structs.JobKey) (*workload.Job, error) {
	switch job := s.Job(k); {
	case job == nil:
		return nil, errs.Errorf(errs.NotFound, "job not found: %.140q", k.ID)
	case job.IsCopier():
		return nil, errs.Errorf(errs.Invalid, "job %q is Pannier's own: to give up its copy, stop its allocation", job.ID)
	default:
		return job, nil
	}
}

func (tx *txn) removeJob(job *workload.Job) {
	if last := lastLaunches.get(&tx.Snapshot, jobKey(job.Key())); last != nil {
		lastLaunches.remove(tx, last)
	}
	for _, version := range slices.Collect(tx.JobVersions(job.Key())) {
		tx.forgetVersion(version)
	}
	for _, b := range slices.Collect(tx.UpdateBackups(job.Key())) {
		if !b.Ended() {
			tx.endBackup(b, structs.BackupDeleting, "the job was purged")
		}
	}
	jobs.remove(tx, job)
}

func (tx *txn) touchPlugins(job *workload.Job) {
	for _, plugin := range job.Plugins() {
		tx.plugins.add(plugin.ID)
	}
}

// RegisterJob stores a new version of a job, which has been validated, with a pending evaluation.
// A job that is the same as the stored one gets no new version, unless its deployment has failed.
type RegisterJob struct {
	Job  *workload.Job
	Eval *workload.Evaluation
	// Enforce refuses the job unless the stored one's ModifyIndex is EnforceIndex: zero for none.
	Enforce      bool
	EnforceIndex uint64
	// Retry are failed allocations to replace if the job is the same.
	Retry  []structs.AllocID `codec:",omitempty" since:"2,optional"`
	Caller structs.Caller    `codec:",omitempty" since:"2,optional"`
}

func (c *RegisterJob) apply(tx *txn) error {
	if err := tx.needNamespace(c.Job.Namespace); err != nil {
		return err
	}
	old := tx.Job(c.Job.Key())
	if err := cmp.Or(c.enforce(old), tx.checkRepositoriesOf(c.Job)); err != nil {
		return err
	}
	owners, err := tx.PluginOwnersWith(c.Job, c.Caller, tx.now)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		tx.putPluginOwner(owner)
	}
	evals.put(tx, c.Eval)
	if old != nil && old.SameSpec(c.Job) && !tx.DeploymentOf(old).Failing() {
		for _, id := range c.Retry {
			tx.changeAlloc(id, func(a *workload.Allocation) { a.MoveWanted = true })
		}
		return nil
	}
	tx.putVersion(c.Job, old)
	return nil
}

// enforce words its errors as Nomad's CLI expects them.
func (c *RegisterJob) enforce(old *workload.Job) error {
	var why string
	switch {
	case !c.Enforce, old == nil && c.EnforceIndex == 0, old != nil && c.EnforceIndex == old.ModifyIndex:
		return nil
	case old == nil:
		why = "job does not exist"
	case c.EnforceIndex == 0:
		why = "job already exists"
	default:
		why = fmt.Sprintf("job exists with conflicting job modify index: %d", old.ModifyIndex)
	}
	return errs.Errorf(errs.Conflict, "Enforcing job modify index %d: %s", c.EnforceIndex, why)
}

// StopJob stops a job, and removes it if Purge is set. The scheduler stops its allocations.
type StopJob struct {
	Job   structs.JobKey
	Purge bool
	Eval  *workload.Evaluation
}

func (c *StopJob) apply(tx *txn) error {
	job, err := tx.needJob(c.Job)
	if err != nil {
		return err
	}
	if c.Purge {
		tx.removeJob(job)
	} else if !job.Stop {
		stopped := *job
		stopped.Stop = true
		tx.putVersion(&stopped, job)
	}
	tx.touchPlugins(job)
	evals.put(tx, c.Eval)
	return nil
}

// ScaleJob stores a new version of a job with another count for one group. The leader has validated that for the version at JobIndex.
type ScaleJob struct {
	Job      structs.JobKey
	JobIndex uint64
	Group    string
	Count    int
	Eval     *workload.Evaluation
}

func (c *ScaleJob) apply(tx *txn) error {
	job, err := tx.needJob(c.Job)
	if err != nil {
		return err
	}
	if job.ModifyIndex != c.JobIndex {
		return errs.Errorf(errs.Conflict, "job %q has changed: its modify index is %d, not %d", job.ID, job.ModifyIndex, c.JobIndex)
	}
	scaled, err := job.Scaled(c.Group, c.Count)
	if err != nil {
		return err
	}
	// The new version would have a deployment of its own, and roll on.
	if d := tx.DeploymentOf(job); d.HeldUp() && !job.SameSpec(scaled) && tx.runsOlderVersion(job) {
		return errs.Errorf(errs.Conflict, "job %q is in the middle of an update that is held up (%s): finish or revert that first", job.ID, d.Describe())
	}
	if evals.put(tx, c.Eval); !job.SameSpec(scaled) {
		tx.putVersion(scaled, job)
	}
	return nil
}
