package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

var evals = &table[workload.Evaluation]{
	id: evalTable, name: "evals",
	key: func(e *workload.Evaluation) key { return keyOf(string(e.ID)) },
	indexes: map[string]index[workload.Evaluation]{
		"job":    evalJob,
		"status": func(e *workload.Evaluation) key { return keyOf(e.Namespace, string(e.Status)) },
		"open":   when((*workload.Evaluation).Open, evalJob),
	},
	stamp: func(e, old *workload.Evaluation, c *Changes) {
		e.CreateIndex, e.CreatedAt, e.ModifyIndex, e.ModifiedAt = c.Index, c.At, c.Index, c.At
		if old != nil {
			e.CreateIndex, e.CreatedAt = old.CreateIndex, old.CreatedAt
		}
	},
	log: func(c *Changes) *[]Change[workload.Evaluation] { return &c.Evals },
}

func evalJob(e *workload.Evaluation) key { return jobKey(e.JobKey()) }

// Eval returns one evaluation.
func (s *Snapshot) Eval(id structs.EvalID) *workload.Evaluation {
	return evals.get(s, keyOf(string(id)))
}

// Evals lists evaluations by ID.
func (s *Snapshot) Evals(p Page) iter.Seq[*workload.Evaluation] {
	return s.FindEvals(EvalQuery{}, p)
}

// JobEvals lists a job's evaluations.
func (s *Snapshot) JobEvals(k structs.JobKey) iter.Seq[*workload.Evaluation] {
	return evals.list(s, "job", jobKey(k))
}

// AllOpenEvals lists every job's pending and blocked evaluations.
func (s *Snapshot) AllOpenEvals() iter.Seq[*workload.Evaluation] { return evals.list(s, "open", key{}) }

// OpenEvals lists a job's pending and blocked evaluations.
func (s *Snapshot) OpenEvals(k structs.JobKey) iter.Seq[*workload.Evaluation] {
	return evals.list(s, "open", jobKey(k))
}

// EvaluateJob stores a pending evaluation. With Retry, the job's failed allocations are replaced with no further delay.
type EvaluateJob struct {
	Eval  *workload.Evaluation
	Retry bool
}

func (c *EvaluateJob) apply(tx *txn) error {
	job, err := tx.needJob(c.Eval.JobKey())
	if err != nil {
		return err
	}
	for alloc := range tx.PresentAllocs(job.Key()) {
		if c.Retry && alloc.Status == workload.AllocFailed {
			tx.wantMove(alloc.ID)
		}
	}
	evals.put(tx, c.Eval)
	return nil
}
