package command

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// allocChoice is how a command's ALLOC is read.
type allocChoice struct {
	byJob bool
	group string
}

func (f *flags) allocChoice() *allocChoice {
	var choice allocChoice
	f.BoolVar(&choice.byJob, "job", false, "Take ALLOC as a job, and use its newest running allocation.")
	f.StringVar(&choice.group, "group", "", "With -job, use an allocation of the group `NAME`.")
	return &choice
}

// find returns the allocation, and the call in its namespace.
func (choice *allocChoice) find(c *call, word string) (_ *call, _ *api.Alloc, err error) {
	switch {
	case choice.byJob:
		word, err = c.newestAlloc(word, choice.group)
	case choice.group != "":
		err = usagef("-group goes only with -job")
	}
	if err != nil {
		return nil, nil, err
	}
	return c.findAlloc(word)
}

func (c *call) newestAlloc(jobPrefix, group string) (string, error) {
	c, id, err := c.findJob(jobPrefix)
	if err != nil {
		return "", err
	}
	allocs, _, err := c.api.JobAllocs(c.ctx, id, api.Query{})
	if len(allocs) == 0 {
		return "", cmp.Or(err, fmt.Errorf("job %q has no allocations", id))
	}
	if allocs = slices.DeleteFunc(allocs, func(a *api.AllocStub) bool { return group != "" && a.TaskGroup != group }); len(allocs) == 0 {
		return "", fmt.Errorf("job %q has no allocations of a group %q", id, group)
	}
	idle := func(a *api.AllocStub) bool { return a.ClientStatus != string(workload.AllocRunning) }
	if running := slices.DeleteFunc(slices.Clone(allocs), idle); len(running) > 0 {
		allocs = running
	}
	return slices.MaxFunc(allocs, func(a, b *api.AllocStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) }).ID, nil
}

func pickTask(alloc *api.Alloc, wanted string) (string, error) {
	var names, main []string
	for _, group := range deref(alloc.Job).TaskGroups {
		if deref(group.Name) != alloc.TaskGroup {
			continue
		}
		for _, task := range group.Tasks {
			if names = append(names, task.Name); task.Lifecycle == nil {
				main = append(main, task.Name)
			}
		}
	}
	switch {
	case wanted == "" && len(main) == 1:
		return main[0], nil
	case wanted == "" || len(names) > 0 && !slices.Contains(names, wanted):
		return "", errors.New("name one of the allocation's tasks: " + strings.Join(names, ", "))
	}
	return wanted, nil
}
