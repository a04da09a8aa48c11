package jobapi

import (
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func evalID(e *workload.Evaluation) string { return string(e.ID) }

func listEvals(c *rest.Call, snap *state.Snapshot) (any, error) {
	query := state.EvalQuery{JobID: c.Params.Get("job"), Status: workload.EvalStatus(c.Params.Get("status"))}
	return rest.Listing[workload.Evaluation, api.Eval]{
		Rows: func(page state.Page) iter.Seq[*workload.Evaluation] { return snap.FindEvals(query, page) },
		ID:   evalID, View: present.Eval,
		Namespace: func(e *workload.Evaluation) string { return e.Namespace },
	}.Page(c)
}

// findEval finds the URL's evaluation in any namespace. One that the token cannot read does not exist.
func findEval(c *rest.Call, snap *state.Snapshot) (*workload.Evaluation, error) {
	if eval := snap.Eval(structs.EvalID(c.ID())); eval != nil && c.May(eval.Namespace) {
		return eval, nil
	}
	return nil, rest.NotFound("eval", c.ID())
}

func getEval(c *rest.Call, snap *state.Snapshot) (any, error) {
	eval, err := findEval(c, snap)
	if err != nil {
		return nil, err
	}
	return present.Eval(eval), nil
}

func listEvalAllocs(c *rest.Call, snap *state.Snapshot) (any, error) {
	eval, err := findEval(c, snap)
	if err != nil {
		return nil, err
	}
	return present.AllocListing(snap, state.AllocQuery{Job: eval.JobKey(), Eval: eval.ID}).Page(c)
}
