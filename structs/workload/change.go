package workload

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"time"
)

// SameSpec reports whether both versions ask for the same thing, whatever text they were read from.
func (j *Job) SameSpec(other *Job) bool {
	return alike(reflect.ValueOf(j.spec()), reflect.ValueOf(other.spec()))
}

func (j *Job) spec() Job {
	spec := *j
	spec.Submission, spec.Version, spec.SubmittedAt, spec.CreateIndex, spec.ModifyIndex = nil, 0, time.Time{}, 0, 0
	return spec
}

// NeedsRestart reports whether an allocation of the group has to be replaced in
// order to go from the old version of the job to this one.
func (j *Job) NeedsRestart(old *Job, group string) bool {
	before, after := old.Group(group), j.Group(group)
	return before == nil || after == nil || j.Type != old.Type ||
		!alike(reflect.ValueOf(j.Meta), reflect.ValueOf(old.Meta)) ||
		!alike(reflect.ValueOf(before.fixedAtStart()), reflect.ValueOf(after.fixedAtStart()))
}

// fixedAtStart returns the group without what a running allocation can take on.
// It lists what to leave out, so that a new field restarts until someone says otherwise.
func (g *Group) fixedAtStart() Group {
	fixed := *g
	fixed.Count, fixed.Constraints, fixed.Affinities, fixed.ShutdownDelay = 0, nil, nil, 0
	fixed.Restart, fixed.Reschedule, fixed.Update, fixed.Migrate = RestartPolicy{}, ReschedulePolicy{}, RollPolicy{}, RollPolicy{}
	fixed.Tasks, fixed.Volumes = nil, nil
	for _, original := range g.Tasks {
		task := *original
		task.Constraints, task.Affinities, task.Restart, task.ShutdownDelay = nil, nil, RestartPolicy{}, 0
		fixed.Tasks = append(fixed.Tasks, &task)
	}
	// The order of the blocks in a file means nothing.
	slices.SortFunc(fixed.Tasks, func(a, b *Task) int { return cmp.Compare(a.Name, b.Name) })
	fixed.Ports = slices.SortedFunc(slices.Values(g.Ports), func(a, b Port) int { return cmp.Compare(a.Label, b.Label) })
	for _, original := range g.Volumes {
		request := *original
		if !request.Ephemeral() {
			request.Provision = nil
		}
		fixed.Volumes = append(fixed.Volumes, &request)
	}
	return fixed
}

// alike is deep equality for two values of one type. It takes nil for empty, as storage does.
func alike(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer:
		return a.IsNil() == b.IsNil() && (a.IsNil() || alike(a.Elem(), b.Elem()))
	case reflect.Struct:
		return allOf(a.NumField(), func(i int) bool { return alike(a.Field(i), b.Field(i)) })
	case reflect.Slice:
		if a.Type().Elem().Kind() == reflect.Uint8 {
			return bytes.Equal(a.Bytes(), b.Bytes())
		}
		return a.Len() == b.Len() && allOf(a.Len(), func(i int) bool { return alike(a.Index(i), b.Index(i)) })
	case reflect.Map:
		keys := a.MapKeys()
		return a.Len() == b.Len() && allOf(len(keys), func(i int) bool {
			other := b.MapIndex(keys[i])
			return other.IsValid() && alike(a.MapIndex(keys[i]), other)
		})
	}
	return a.Equal(b)
}

func allOf(n int, holds func(int) bool) bool {
	for i := range n {
		if !holds(i) {
			return false
		}
	}
	return true
}
