package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// allocLog prints a line whenever an allocation has moved on.
type allocLog struct {
	*progress
	showID func(string) string
	// since is the Raft index from which changes are printed.
	since   uint64
	printed map[string]string
}

func (c *call) startAllocLog(status string, since uint64, verbose bool) *allocLog {
	return &allocLog{c.startProgress(status), idFormat(verbose), since, map[string]string{}}
}

func (l *allocLog) see(allocs []*api.AllocStub) {
	slices.SortFunc(allocs, func(a, b *api.AllocStub) int {
		return cmp.Or(cmp.Compare(a.ModifyIndex, b.ModifyIndex), cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Name, b.Name))
	})
	for _, a := range allocs {
		if summary := allocSummary(a); a.ModifyIndex >= l.since && l.printed[a.ID] != summary {
			l.printed[a.ID] = summary
			l.log("Allocation %s (%s) on node %s: %s", l.showID(a.ID), a.Name, a.NodeName, summary)
		}
	}
}

func ended(a *api.AllocStub) bool { return workload.ClientStatus(a.ClientStatus).Terminal() }

func stopped(a *api.AllocStub) bool { return a.DesiredStatus != "run" }

func failed(a *api.AllocStub) bool { return a.ClientStatus == string(workload.AllocFailed) }

func allocSummary(a *api.AllocStub) string {
	switch failure := taskFailure(a); {
	case failed(a):
		return strings.TrimSuffix("failed: "+cmp.Or(failure, a.ClientDescription), ": ")
	case stopped(a) && !ended(a):
		return "stopping"
	case stopped(a) && a.ClientStatus == string(workload.AllocComplete):
		return "stopped"
	case failure != "" && !ended(a):
		return a.ClientStatus + ": " + failure
	case a.ClientStatus == string(workload.AllocPending):
		return "placed"
	}
	return a.ClientStatus
}

// taskFailure gives the last events of a task that has failed, or waits to be started again.
func taskFailure(a *api.AllocStub) string {
	for name, task := range sorted(a.TaskStates) {
		if task.Failed || task.Restarts > 0 && task.State == string(workload.TaskPending) {
			var messages []string
			for _, event := range task.Events[max(0, len(task.Events)-2):] {
				messages = append(messages, cmp.Or(event.DisplayMessage, event.Type))
			}
			return fmt.Sprintf("task %s: %s", name, strings.Join(messages, "; "))
		}
	}
	return ""
}
