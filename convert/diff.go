package convert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// A tree is a block as JSON has it. It is nil if the block is absent.
type tree = map[string]any

// notDiffed are the servers' own keys.
var notDiffed = []string{"ID", "Status", "StatusDescription", "Stable", "Version", "SubmitTime", "CreateIndex", "ModifyIndex", "JobModifyIndex"}

// Diff returns what differs between two jobs as replies show them. The old one is nil for a new job.
func Diff(old, next *api.Job) *api.JobDiff {
	before, after := treeOf(old), treeOf(next)
	dropOwnKeys(before, after)
	diff := &api.JobDiff{ID: valueOf(next.ID)}
	diff.ObjectDiff = diffWithin("", before, after, "TaskGroups", func(name string, before, after tree) api.DiffType {
		group := &api.TaskGroupDiff{}
		dropOwnKeys(blockAt(before, "Scaling"), blockAt(after, "Scaling"))
		group.ObjectDiff = diffWithin(name, before, after, "Tasks", func(name string, before, after tree) api.DiffType {
			group.Tasks = append(group.Tasks, &api.TaskDiff{ObjectDiff: *diffObject(name, before, after)})
			return group.Tasks[len(group.Tasks)-1].Type
		})
		diff.TaskGroups = append(diff.TaskGroups, group)
		return group.Type
	})
	return diff
}

// APIJobAfter is APIJob with a mark on the mount flags that are not those of the old job, which may be nil. Both are sealed alike.
func APIJobAfter(old, next *workload.Job) *api.Job {
	shown := APIJob(next)
	for i, group := range next.Groups {
		if old == nil || old.Group(group.Name) == nil {
			continue
		}
		for _, was := range old.Group(group.Name).Volumes {
			if slices.ContainsFunc(group.Volumes, func(v *workload.VolumeRequest) bool {
				return v.Name == was.Name && len(v.MountOptions.Flags) > 0 && !slices.Equal(v.MountOptions.Flags, was.MountOptions.Flags)
			}) {
				shown.TaskGroups[i].Volumes[was.Name].MountOptions.MountFlags = []string{api.Redacted + " (changed)"}
			}
		}
	}
	return shown
}

func dropOwnKeys(before, after tree) {
	for _, key := range notDiffed {
		delete(before, key)
		delete(after, key)
	}
}

func blockAt(t tree, key string) tree {
	block, _ := t[key].(tree)
	return block
}

func treeOf(job *api.Job) (t tree) {
	text, _ := json.Marshal(job) // it has only types that JSON can hold
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&t)
	return t
}

// diffWithin is diffObject for a block whose list under the key is left to each.
func diffWithin(name string, before, after tree, key string, each func(name string, before, after tree) api.DiffType) api.ObjectDiff {
	old, next := blocksByName(before[key]), blocksByName(after[key])
	delete(before, key)
	delete(after, key)
	diff := diffObject(name, before, after)
	for _, name := range keysOfBoth(old, next) {
		if each(name, old[name], next[name]) != api.DiffNone && diff.Type == api.DiffNone {
			diff.Type = api.DiffEdited
		}
	}
	return *diff
}

// blocksByName tells the blocks of a list apart by their names or, failing those, by their places.
func blocksByName(value any) map[string]tree {
	list, _ := value.([]any)
	blocks := map[string]tree{}
	for i, item := range list {
		block, _ := item.(tree)
		name := cmp.Or(textOf(block["Name"]), textOf(block["Label"]), textOf(block["DestPath"]))
		if name == "" || blocks[name] != nil {
			name += fmt.Sprintf("#%03d", i)
		}
		blocks[name] = block
	}
	return blocks
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func diffObject(name string, before, after tree) *api.ObjectDiff {
	diff := &api.ObjectDiff{Name: name}
	for _, key := range keysOfBoth(before, after) {
		diffValue(diff, key, before[key], after[key])
	}
	diff.Type = typeOfChange(before != nil, after != nil, len(diff.Fields)+len(diff.Objects) > 0)
	return diff
}

func typeOfChange(was, is, differs bool) api.DiffType {
	switch {
	case !differs:
		return api.DiffNone
	case !was:
		return api.DiffAdded
	case !is:
		return api.DiffDeleted
	}
	return api.DiffEdited
}

func diffValue(in *api.ObjectDiff, key string, before, after any) {
	addObject := func(before, after tree) {
		if diff := diffObject(key, before, after); diff.Type != api.DiffNone {
			in.Objects = append(in.Objects, diff)
		}
	}
	oldTree, wasTree := before.(tree)
	newTree, isTree := after.(tree)
	oldList, _ := before.([]any)
	newList, _ := after.([]any)
	items := slices.Concat(oldList, newList)
	switch {
	case key == "Env" && (wasTree || isTree), key == "Meta" && (wasTree || isTree):
		for _, name := range keysOfBoth(oldTree, newTree) {
			diffValue(in, key+"["+name+"]", oldTree[name], newTree[name])
		}
	case wasTree || isTree:
		addObject(oldTree, newTree)
	case slices.ContainsFunc(items, func(item any) bool { _, is := item.(tree); return is }):
		old, next := blocksByName(before), blocksByName(after)
		for _, name := range keysOfBoth(old, next) {
			addObject(old[name], next[name])
		}
	case len(items) > 0:
		for i := range max(len(oldList), len(newList)) {
			diffValue(in, fmt.Sprintf("%s[%d]", key, i), itemAt(oldList, i), itemAt(newList, i))
		}
	case textOf(before) != textOf(after):
		in.Fields = append(in.Fields, &api.FieldDiff{Type: typeOfChange(textOf(before) != "", textOf(after) != "", true), Name: key, Old: textOf(before), New: textOf(after)})
	}
}

func itemAt(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return nil
}

func textOf(value any) string {
	if _, isList := value.([]any); value == nil || isList {
		return ""
	}
	return fmt.Sprint(value)
}
