package command

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

var allocRestart = &spec{
	name:     "alloc restart",
	args:     "ALLOC [TASK]",
	summary:  "Restart an allocation's tasks where they are",
	about:    "The volumes stay mounted, and no attempt of the restart block is used. It returns once the tasks run again.",
	examples: []string{"alloc restart 9d3e71b5", "alloc restart -job db postgres"},
	setup: func(f *flags) action {
		choice, task := f.allocChoice(), f.String("task", "", "Restart only the task `NAME`.")
		return func(c *call, args []string) error {
			c, alloc, err := choice.find(c, args[0])
			if err != nil {
				return err
			}
			return c.restartInPlace(&alloc.AllocStub, cmp.Or(append(args, "")[1], *task))
		}
	},
}

// restartInPlace takes "" for all the tasks that run.
func (c *call) restartInPlace(before *api.AllocStub, task string) error {
	p := c.startProgress("Restarting " + named(before.Name, before.ID))
	defer p.stop()
	if err := c.api.RestartAlloc(c.ctx, before.ID, api.AllocRestartRequest{TaskName: task}); err != nil {
		return err
	}
	return c.watch(p, func(q api.Query) (api.Meta, bool, error) {
		now, meta, err := c.api.Alloc(c.ctx, before.ID, q)
		if err != nil {
			return meta, false, err
		} else if ended(&now.AllocStub) {
			return meta, false, fmt.Errorf("allocation %s has ended (%s)", named(now.Name, now.ID), allocSummary(&now.AllocStub))
		}
		for name, was := range before.TaskStates {
			restarted := cmp.Or(task, name) == name && was.State == string(workload.TaskRunning)
			if is := deref(now.TaskStates[name]); restarted && (is.Restarts == was.Restarts || is.State == string(workload.TaskPending)) && is.State != string(workload.TaskDead) {
				return meta, false, nil
			}
		}
		return meta, true, nil
	})
}

var allocSignal = &spec{
	name:     "alloc signal",
	args:     "ALLOC [TASK]",
	summary:  "Send a signal to an allocation's tasks",
	examples: []string{"alloc signal -s SIGHUP 9d3e71b5 postgres"},
	setup: func(f *flags) action {
		choice, task := f.allocChoice(), f.String("task", "", "Signal only the task `NAME`.")
		signal := f.String("s", "SIGKILL", "Send `SIGNAL`.")
		return func(c *call, args []string) error {
			c, alloc, err := choice.find(c, args[0])
			if err != nil {
				return err
			}
			return c.api.SignalAlloc(c.ctx, alloc.ID, api.AllocSignalRequest{Task: cmp.Or(append(args, "")[1], *task), Signal: *signal})
		}
	},
}

var jobRestart = &spec{
	name:     "job restart",
	args:     "JOB",
	summary:  "Restart a job's allocations, one after another",
	about:    "Each keeps its node and its mounts, unless -reschedule is given. The next is restarted once the last runs again, and the first error ends it.",
	examples: []string{"job restart -batch-wait 30s db"},
	setup: func(f *flags) action {
		f.forNomad("yes")
		groups, task := f.list("group", "Restart only the group `NAME`."), f.String("task", "", "Restart only the task `NAME`.")
		pause := f.Duration("batch-wait", 0, "Wait for `DURATION` between allocations.")
		reschedule := f.Bool("reschedule", false, "Replace each allocation in place of restarting it.")
		return func(c *call, args []string) error {
			allocs, _, err := c.api.JobAllocs(c.ctx, args[0], api.Query{})
			if err != nil {
				return err
			}
			allocs = slices.DeleteFunc(allocs, func(a *api.AllocStub) bool {
				return a.ClientStatus != string(workload.AllocRunning) || stopped(a) || len(*groups) > 0 && !slices.Contains(*groups, a.TaskGroup) || *task != "" && a.TaskStates[*task] == nil
			})
			if len(allocs) == 0 {
				return fmt.Errorf("job %q has no such allocation running", args[0])
			}
			for i, alloc := range slices.SortedFunc(slices.Values(allocs), func(a, b *api.AllocStub) int { return cmp.Compare(a.Name, b.Name) }) {
				select {
				case <-time.After(*pause * time.Duration(min(i, 1))):
				case <-c.ctx.Done():
				}
				if *reschedule {
					err = c.replaceAlloc(alloc, false, false)
				} else {
					err = c.restartInPlace(alloc, *task)
				}
				if err != nil {
					return err
				}
				c.say("Restarted %s", named(alloc.Name, alloc.ID))
			}
			return nil
		}
	},
}
