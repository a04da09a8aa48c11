package acl

import (
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
)

// Workload names a job or, with the fields that are not empty, a part of it.
type Workload struct{ Namespace, JobID, Group, Task string }

// Covers reports whether the task is, or is in, the workload.
func (w Workload) Covers(t Workload) bool {
	return w.Namespace == t.Namespace && w.JobID == t.JobID && (w.Group == "" || w.Group == t.Group) && (w.Task == "" || w.Task == t.Task)
}

// Task is a running task as the bearer of its own identity.
type Task struct {
	Workload
	// Groups are all of its job's, and Tasks all of its group's.
	Groups, Tasks []string
}

// ForTask returns what the task may do by itself, and by the policies that are attached to it.
func ForTask(t Task, policies ...*Rules) *ACL {
	a := New(policies...)
	a.task = &t
	return a
}

// owns is true of what its job's tasks share, and of what lies below its job's path but not below another group's or task's.
func (t *Task) owns(k structs.VariableKey) bool {
	if k.Namespace != t.Namespace {
		return false
	}
	if k.Path == structs.JobVariables || strings.HasPrefix(k.Path, structs.KeyVariables) {
		return true
	}
	below, ok := strings.CutPrefix(k.Path+"/", structs.JobVariables+"/"+t.JobID+"/")
	group, below, _ := strings.Cut(below, "/")
	task, _, _ := strings.Cut(below, "/")
	if group != t.Group {
		return ok && !slices.Contains(t.Groups, group)
	}
	return ok && (task == t.Task || !slices.Contains(t.Tasks, task))
}

// has is true of the capability that a task needs no policy for.
func (t *Task) has(namespace string, anyOf []Capability) bool {
	return t != nil && namespace == t.Namespace && slices.Contains(anyOf, ReadService)
}
