package scheduler

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// CutKillTimeouts warns of each group with a task that some node which the job allows would kill before its kill_timeout.
func CutKillTimeouts(snap *state.Snapshot, job *workload.Job) (warnings []string) {
	c := &compiler{job: job}
	for _, group := range job.Groups {
		timeout := group.LongestKillTimeout()
		cutting := slices.Collect(snap.NodesThatCut(timeout))
		if len(cutting) == 0 {
			continue
		}
		r := newRules(c, group)
		if cutting = slices.DeleteFunc(cutting, func(node *structs.Node) bool { return !r.mayUse(node) }); len(cutting) == 0 {
			continue
		}
		where := "every node that the group may run on"
		if r.someNodeWaits(snap) {
			where = fmt.Sprintf("%d of the nodes that the group may run on", len(cutting))
			if !job.Type.OnEveryNode() {
				where += "; the others are preferred"
			}
		}
		task := group.Tasks[slices.IndexFunc(group.Tasks, func(t *workload.Task) bool { return t.KillTimeout == timeout })]
		warnings = append(warnings, fmt.Sprintf("group %q: task %q: kill_timeout = %s is cut to as little as %s by the client's max_kill_timeout on %s",
			group.Name, task.Name, timeout, cutting[0].Info.MaxKillTimeout, where))
	}
	return warnings
}

func (r *rules) mayUse(node *structs.Node) bool {
	return node.Status == structs.NodeReady && r.excludes(node) == ""
}

// someNodeWaits reports whether the group may use a node that gives each of its tasks its whole kill timeout.
func (r *rules) someNodeWaits(snap *state.Snapshot) bool {
	if r.patientNode == nil {
		timeout := r.group.LongestKillTimeout()
		r.patientNode = new(false)
		for node := range snap.Nodes(state.Page{}) {
			if *r.patientNode = !node.Info.CutsKillTimeout(timeout) && r.mayUse(node); *r.patientNode {
				break
			}
		}
	}
	return *r.patientNode
}
