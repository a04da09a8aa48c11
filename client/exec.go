package client

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxOutputChunk keeps each piece of output within what a websocket's reader takes.
const maxOutputChunk = 32 << 10

// exec runs a command in a task, once the server has heard how the task is isolated and has sent a first input.
func (c *Client) exec(ctx context.Context, request *wire.ExecRequest, input <-chan *wire.ExecInput, emit func(*wire.ExecOutput) error) error {
	if c.noExec {
		return errs.Errorf(errs.Denied, "node %s runs no commands in its tasks: its agent's file sets disable_remote_exec", c.identity.Node.Short())
	}
	known, err := c.needAlloc(request.Alloc)
	if err != nil {
		return err
	}
	if err := emit(&wire.ExecOutput{Ready: &wire.ExecReady{Isolated: c.isolates(known.Alloc().Group(), request.Task)}}); err != nil {
		return err
	}
	first := nextInput(ctx, input)
	if first == nil {
		return errs.Errorf(errs.Unavailable, "the command was not started")
	}

	ctx, cancel := context.WithCancel(ctx)
	stdin, toStdin := io.Pipe()
	sizes := make(chan drivers.TerminalSize, 1)
	resize(sizes, first.Size)
	first.Size = nil
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer cancel()
	defer toStdin.CloseWithError(context.Canceled)
	feeding.Go(func() { feed(ctx, first, input, toStdin, sizes) })

	code, err := known.Exec(ctx, request.Task, drivers.ExecSpec{
		Command: request.Command, TTY: request.TTY, Stdin: stdin, Resize: sizes,
		Stdout: chunkWriter(func(data []byte) error { return emit(&wire.ExecOutput{Stdout: data}) }),
		Stderr: chunkWriter(func(data []byte) error { return emit(&wire.ExecOutput{Stderr: data}) }),
	})
	if err != nil {
		return err
	}
	return emit(&wire.ExecOutput{Exit: &wire.ExecExit{Code: code}})
}

func (c *Client) isolates(group *workload.Group, name string) bool {
	return slices.ContainsFunc(group.Tasks, func(task *workload.Task) bool {
		driver := c.drivers[task.Driver]
		return task.Name == name && driver != nil && driver.Capabilities().Isolated
	})
}

// nextInput returns nil if there will be none.
func nextInput(ctx context.Context, input <-chan *wire.ExecInput) *wire.ExecInput {
	select {
	case next := <-input:
		return next
	case <-ctx.Done():
		return nil
	}
}

// feed closes stdin only if the caller does. A command must not take the input of a caller that has gone for whole.
func feed(ctx context.Context, next *wire.ExecInput, input <-chan *wire.ExecInput, stdin io.WriteCloser, sizes chan drivers.TerminalSize) {
	for ; next != nil; next = nextInput(ctx, input) {
		resize(sizes, next.Size)
		if len(next.Stdin) > 0 {
			_, _ = stdin.Write(next.Stdin) // it fails once either end is closed
		}
		if next.CloseStdin {
			_ = stdin.Close()
		}
	}
	if ctx.Err() == nil {
		_ = stdin.Close()
	}
}

// resize replaces a size that has not been taken. The size may be nil.
func resize(sizes chan drivers.TerminalSize, size *wire.TerminalSize) {
	if size == nil {
		return
	}
	select {
	case <-sizes:
	default:
	}
	sizes <- drivers.TerminalSize{Rows: size.Height, Columns: size.Width}
}

type chunkWriter func([]byte) error

func (send chunkWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, maxOutputChunk) {
		if err := send(chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
