package workload

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
)

// The tag "change" says what follows when a field of a job changes. With no tag,
// allocations are replaced, so a new field restarts until someone says otherwise.
const (
	// changeInPlace makes a new version, which a running allocation can take on.
	changeInPlace = "inplace"
	// changeNone makes no new version.
	changeNone = "none"
)

// SameSpec reports whether both versions ask for the same thing, whatever text they were read from.
func (j *Job) SameSpec(other *Job) bool {
	return deepEqual(reflect.ValueOf(j), reflect.ValueOf(other), changeNone)
}

// NeedsRestart reports whether an allocation of the group has to be replaced in
// order to go from the old version of the job to this one.
func (j *Job) NeedsRestart(old *Job, group string) bool {
	before, after := old.Group(group), j.Group(group)
	return before == nil || after == nil ||
		!deepEqual(reflect.ValueOf(old.withOnly(before)), reflect.ValueOf(j.withOnly(after)), changeNone, changeInPlace)
}

// withOnly returns the job as an allocation of the group sees it.
func (j *Job) withOnly(g *Group) *Job {
	job, group := *j, *g
	job.Groups = []*Group{&group}
	// The order of the blocks in a file means nothing.
	group.Tasks = slices.SortedFunc(slices.Values(g.Tasks), func(a, b *Task) int { return cmp.Compare(a.Name, b.Name) })
	for i, task := range group.Tasks {
		group.Tasks[i] = new(*task)
		group.Tasks[i].Identities = task.GivenIdentities()
	}
	group.Ports = slices.SortedFunc(slices.Values(g.Ports), func(a, b Port) int { return cmp.Compare(a.Label, b.Label) })
	group.Volumes = nil
	for _, original := range g.Volumes {
		request := *original
		// A lasting volume is provisioned before its allocation starts, and outlives it.
		if !request.Ephemeral() {
			request.Provision = nil
		}
		group.Volumes = append(group.Volumes, &request)
	}
	return &job
}

// deepEqual is deep equality for two values of one type, but for the fields with one
// of these change tags. It takes nil for empty, as storage does.
func deepEqual(a, b reflect.Value, skipped ...string) bool {
	switch a.Kind() {
	case reflect.Pointer:
		return a.IsNil() == b.IsNil() && (a.IsNil() || deepEqual(a.Elem(), b.Elem(), skipped...))
	case reflect.Struct:
		return allOf(a.NumField(), func(i int) bool {
			return slices.Contains(skipped, a.Type().Field(i).Tag.Get("change")) || deepEqual(a.Field(i), b.Field(i), skipped...)
		})
	case reflect.Slice:
		if a.Type().Elem().Kind() == reflect.Uint8 {
			return bytes.Equal(a.Bytes(), b.Bytes())
		}
		return a.Len() == b.Len() && allOf(a.Len(), func(i int) bool { return deepEqual(a.Index(i), b.Index(i), skipped...) })
	case reflect.Map:
		keys := a.MapKeys()
		return a.Len() == b.Len() && allOf(len(keys), func(i int) bool {
			other := b.MapIndex(keys[i])
			return other.IsValid() && deepEqual(a.MapIndex(keys[i]), other, skipped...)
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
