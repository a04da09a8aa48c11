package httpapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func evalID(e *workload.Evaluation) string { return string(e.ID) }

func listEvals(c *call, snap *state.Snapshot) (any, error) {
	job, status := c.params.Get("job"), workload.EvalStatus(c.params.Get("status"))
	return listing[workload.Evaluation, api.Eval]{
		rows: snap.Evals, id: evalID,
		namespace: func(e *workload.Evaluation) string { return e.Namespace },
		view: func(e *workload.Evaluation) *api.Eval {
			if job != "" && e.JobID != job || status != "" && e.Status != status {
				return nil
			}
			return evalView(e)
		},
	}.page(c)
}

// eval finds the URL's evaluation in any namespace. One that the token cannot read does not exist.
func (c *call) eval(snap *state.Snapshot) (*workload.Evaluation, error) {
	if eval := snap.Eval(structs.EvalID(c.id())); eval != nil && c.may(eval.Namespace) {
		return eval, nil
	}
	return nil, notFound("eval", c.id())
}

func getEval(c *call, snap *state.Snapshot) (any, error) {
	eval, err := c.eval(snap)
	if err != nil {
		return nil, err
	}
	return evalView(eval), nil
}

func listEvalAllocs(c *call, snap *state.Snapshot) (any, error) {
	eval, err := c.eval(snap)
	if err != nil {
		return nil, err
	}
	placed := where(snap.JobAllocs(eval.JobKey()), func(a *workload.Allocation) bool { return a.Eval == eval.ID })
	return allocListing(whole(placed)).page(c)
}
