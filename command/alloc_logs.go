package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	defaultTailLines = 10
	// tailBytesPerLine is a first guess. More is read if it holds too few lines.
	tailBytesPerLine = 256
)

var allocLogs = &spec{
	name:     "alloc logs",
	aliases:  []string{"logs"},
	args:     "ALLOC [TASK]",
	summary:  "Print a task's output",
	about:    "The output is passed on exactly as the task wrote it. TASK may be left out if the group has one main task.",
	examples: []string{"alloc logs 9d3e71b5", "alloc logs -f -stderr -job db"},
	setup: func(f *flags) action {
		f.forNomad("verbose")
		var r logReader
		byJob := f.Bool("job", false, "Take ALLOC as a job, and read its newest running allocation.")
		f.StringVar(&r.query.Task, "task", "", "Read the task `NAME`.")
		f.BoolVar(&r.query.Follow, "f", false, "Wait for more. With neither -stdout nor -stderr, follow both.")
		f.BoolVar(&r.query.Stderr, "stderr", false, "Read standard error.")
		stdout := f.Bool("stdout", false, "Read standard output, which is the default.")
		tail := f.Bool("tail", false, "Read only the last 10 lines.")
		f.Int64Var(&r.lines, "n", 0, "Read only the last `N` lines.")
		f.Int64Var(&r.query.Offset, "c", 0, "Read only the last `N` bytes.")
		return func(c *call, args []string) (err error) {
			if r.lines < 0 || r.query.Offset < 0 || r.lines > 0 && r.query.Offset > 0 {
				return usagef("give a positive number to -n or to -c, not to both")
			}
			r.query.FromEnd = *tail || f.given("n") || f.given("c")
			if *tail && !f.given("n") && !f.given("c") {
				r.lines = defaultTailLines
			}
			id := args[0]
			if *byJob {
				if id, err = c.newestAlloc(id); err != nil {
					return err
				}
			}
			if r.c, r.alloc, err = c.findAlloc(id); err != nil {
				return err
			}
			if r.query.Task, err = pickTask(r.alloc, cmp.Or(r.query.Task, strings.Join(args[1:], ""))); err != nil {
				return err
			}
			if *stdout == r.query.Stderr && (*stdout || r.query.Follow) {
				return r.copyBoth()
			}
			return r.copy(c.ctx, c.env.Stdout)
		}
	},
}

func (c *call) newestAlloc(jobPrefix string) (string, error) {
	c, id, err := c.findJob(jobPrefix)
	if err != nil {
		return "", err
	}
	allocs, _, err := c.api.JobAllocs(c.ctx, id, api.Query{})
	if len(allocs) == 0 {
		return "", cmp.Or(err, fmt.Errorf("job %q has no allocations", id))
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

type logReader struct {
	c     *call
	alloc *api.Alloc
	query api.LogQuery
	// lines, if above zero, takes the place of the query's offset.
	lines int64
}

func (r logReader) copyBoth() error {
	group, ctx := errgroup.WithContext(r.c.ctx)
	stdout, stderr := r, r
	stdout.query.Stderr, stderr.query.Stderr = false, true
	group.Go(func() error { return stdout.copy(ctx, r.c.env.Stdout) })
	group.Go(func() error { return stderr.copy(ctx, r.c.env.Stderr) })
	return group.Wait()
}

func (r logReader) copy(ctx context.Context, w io.Writer) error {
	if r.lines > 0 {
		tail, err := r.lastLines(ctx)
		if err != nil {
			return err
		}
		if !r.query.Follow {
			_, err = w.Write(tail)
			return err
		}
		r.query.Offset = int64(len(tail))
	}
	return r.c.api.Logs(ctx, r.alloc.ID, r.query, w)
}

func (r logReader) lastLines(ctx context.Context) ([]byte, error) {
	r.query.Follow = false
	for r.query.Offset = min(r.lines, math.MaxInt32) * tailBytesPerLine; ; r.query.Offset *= 8 {
		var text bytes.Buffer
		if err := r.c.api.Logs(ctx, r.alloc.ID, r.query, &text); err != nil {
			return nil, err
		}
		lines := slices.Collect(bytes.Lines(text.Bytes()))
		// The first line may be only the end of one.
		if spare := int64(len(lines)) - r.lines; spare > 0 || int64(text.Len()) < r.query.Offset {
			return bytes.Join(lines[max(spare, 0):], nil), nil
		}
	}
}
