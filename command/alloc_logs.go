package command

import (
	"cmp"
	"context"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/api"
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
		choice, tail := f.allocChoice(), f.tail("Wait for more. With neither -stdout nor -stderr, follow both.")
		given := f.String("task", "", "Read the task `NAME`.")
		stderr := f.Bool("stderr", false, "Read standard error.")
		stdout := f.Bool("stdout", false, "Read standard output, which is the default.")
		return func(c *call, args []string) error {
			if err := tail.check(f); err != nil {
				return err
			}
			c, alloc, err := choice.find(c, args[0])
			if err != nil {
				return err
			}
			task, err := pickTask(alloc, cmp.Or(*given, strings.Join(args[1:], "")))
			if err != nil {
				return err
			}
			copyLog := func(ctx context.Context, stderr bool, w io.Writer) error {
				return tail.copy(w, func(part api.ReadRange, w io.Writer) error {
					return c.api.Logs(ctx, alloc.ID, api.LogQuery{Task: task, Stderr: stderr, Offset: part.Offset, FromEnd: part.FromEnd, Follow: part.Follow}, w)
				})
			}
			if both := *stdout == *stderr && (*stdout || tail.part.Follow); !both {
				return copyLog(c.ctx, *stderr, c.env.Stdout)
			}
			group, ctx := errgroup.WithContext(c.ctx)
			group.Go(func() error { return copyLog(ctx, false, c.env.Stdout) })
			group.Go(func() error { return copyLog(ctx, true, c.env.Stderr) })
			return group.Wait()
		}
	},
}
