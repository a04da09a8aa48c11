package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
)

var evals = &table[structs.Evaluation]{
	id: evalTable, name: "evals",
	key: func(e *structs.Evaluation) key { return keyOf(string(e.ID)) },
	indexes: map[string]index[structs.Evaluation]{
		"job":  evalJob,
		"open": when((*structs.Evaluation).Open, evalJob),
	},
	stamp: func(e, old *structs.Evaluation, c *Changes) {
		e.CreateIndex, e.CreatedAt, e.ModifyIndex, e.ModifiedAt = c.Index, c.At, c.Index, c.At
		if old != nil {
			e.CreateIndex, e.CreatedAt = old.CreateIndex, old.CreatedAt
		}
	},
	log: func(c *Changes) *[]Change[structs.Evaluation] { return &c.Evals },
}

func evalJob(e *structs.Evaluation) key { return jobKey(e.JobKey()) }

// Eval returns one evaluation.
func (s *Snapshot) Eval(id structs.EvalID) *structs.Evaluation {
	return evals.get(s, keyOf(string(id)))
}

// Evals lists evaluations by ID.
func (s *Snapshot) Evals(p Page) iter.Seq[*structs.Evaluation] {
	return filter(evals.byID(s, p), func(e *structs.Evaluation) bool { return p.Namespace == "" || e.Namespace == p.Namespace })
}

// JobEvals lists a job's evaluations.
func (s *Snapshot) JobEvals(k structs.JobKey) iter.Seq[*structs.Evaluation] {
	return evals.list(s, "job", jobKey(k))
}

// AllOpenEvals lists every job's pending and blocked evaluations.
func (s *Snapshot) AllOpenEvals() iter.Seq[*structs.Evaluation] { return evals.list(s, "open", key{}) }

// OpenEvals lists a job's pending and blocked evaluations.
func (s *Snapshot) OpenEvals(k structs.JobKey) iter.Seq[*structs.Evaluation] {
	return evals.list(s, "open", jobKey(k))
}
