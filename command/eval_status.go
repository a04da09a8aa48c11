package command

import "github.com/pannier-io/pannier/api"

var evalStatus = &spec{
	name:     "eval status",
	aliases:  []string{"eval list", "eval-status"},
	args:     "[EVAL]",
	summary:  "List evaluations, or show what came of one",
	examples: []string{"eval status 7b0c41d2"},
	setup: func(f *flags) action {
		out, query, verbose := f.output(), f.filter(), f.verbose()
		return func(c *call, args []string) error {
			if len(args) > 0 {
				return c.showEval(args[0], out, *verbose)
			}
			evals, err := all(c, c.api.Evals, *query)
			if err != nil {
				return err
			}
			return out.print(c, evals, func() { c.table(evalTable(evals, *verbose), "No evaluations") })
		}
	},
}

func evalTable(evals []*api.Eval, verbose bool) *table {
	t := newTable("ID", "Job ID", "Triggered By", "Status", "Placement Failures")
	for _, e := range evals {
		t.add(idFormat(verbose)(e.ID), e.JobID, e.TriggeredBy, e.Status, str(len(e.FailedTGAllocs) > 0))
	}
	return t
}

func (c *call) showEval(prefix string, out *output, verbose bool) error {
	m, err := resolve(c, "evaluation", prefix, c.api.In(api.AllNamespaces).Evals, func(e *api.Eval) match { return match{e.ID, e.Namespace, e.JobID} })
	if err != nil {
		return err
	}
	e, _, err := c.api.In(m.namespace).Eval(c.ctx, m.id, api.Query{})
	if err != nil {
		return err
	}
	return out.print(c, e, func() {
		t := table{{"ID", idFormat(verbose)(e.ID)}, {"Status", e.Status}, {"Triggered By", e.TriggeredBy}, {"Job ID", e.JobID}, {"Namespace", e.Namespace}}
		t.addIf("Status Description", e.StatusDescription)
		t.addIf("Blocked Eval", idFormat(verbose)(e.BlockedEval))
		c.fields(&t)
		c.section("Failed Placements", placementFailures(e.FailedTGAllocs))
	})
}

func placementFailures(groups map[string]*api.AllocMetric) *table {
	failures := newTable("Task Group", "Nodes", "Reason")
	for group, metric := range sorted(groups) {
		for reason, nodes := range sorted(metric.ConstraintFiltered) {
			failures.add(group, str(nodes), reason)
		}
		for resource, nodes := range sorted(metric.DimensionExhausted) {
			failures.add(group, str(nodes), "exhausted: "+resource)
		}
		if len(metric.ConstraintFiltered)+len(metric.DimensionExhausted) == 0 {
			failures.add(group, "0", "no node is ready and eligible")
		}
	}
	return failures
}
