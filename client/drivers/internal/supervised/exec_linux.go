package supervised

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

const inputChunk = 32 << 10

// Exec implements drivers.Task. The supervisor runs the command, and kills it when the connection closes.
func (r *Run) Exec(ctx context.Context, spec drivers.ExecSpec) (int, error) {
	command, err := commandOf(spec)
	if err != nil {
		return 0, err
	}
	if _, ended := r.Ended(); ended {
		return 0, drivers.ErrNotRunning
	}
	conn, err := r.dial()
	if err != nil && (r.recordedExit() != nil || !r.mayBeAlive()) {
		return 0, drivers.ErrNotRunning
	} else if err != nil {
		return 0, errs.Errorf(errs.Unavailable, "cannot reach the task's supervisor: %v", err)
	}
	defer conn.Close()
	defer r.wakeIfSlow()()
	pipes, err := requestExec(conn, command)
	if err != nil {
		return 0, errs.Errorf(errs.Unavailable, "cannot reach the task's supervisor: %v", err)
	}
	defer CloseAll(pipes)

	ctx, cancel := context.WithCancelCause(ctx)
	var resizing sync.WaitGroup
	defer resizing.Wait()
	defer cancel(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close(); CloseAll(pipes) })
	resizing.Go(func() { sendSizes(ctx, conn, spec.Resize) })
	go sendInput(conn, pipes[0], spec.Stdin, cancel) // see ExecSpec.Stdin for why this is not waited for
	copyOutput(spec, pipes[1:], cancel)

	var reply supervisor.Reply
	switch err := json.NewDecoder(conn).Decode(&reply); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil:
		return 0, fmt.Errorf("the command was cut short: %w", drivers.ErrNotRunning)
	}
	return resultOf(reply)
}

func commandOf(spec drivers.ExecSpec) (*supervisor.Command, error) {
	switch {
	case len(spec.Command) == 0 || spec.Command[0] == "":
		return nil, errs.Errorf(errs.Invalid, "no command was given")
	case slices.ContainsFunc(spec.Command, func(arg string) bool { return strings.Contains(arg, "\x00") }):
		return nil, errs.Errorf(errs.Invalid, "a command cannot hold a NUL byte")
	}
	command := &supervisor.Command{Args: spec.Command, TTY: spec.TTY}
	select {
	case size := <-spec.Resize:
		command.Size = supervisor.TerminalSize(size)
	default:
	}
	return command, nil
}

// requestExec returns this side of the pipes for the command's input, output and errors.
func requestExec(conn *net.UnixConn, command *supervisor.Command) (ours []*os.File, err error) {
	var theirs []*os.File
	defer func() { CloseAll(theirs) }()
	for fd := range 3 {
		near, far, err := os.Pipe()
		if err != nil {
			CloseAll(ours)
			return nil, err
		}
		if fd == 0 {
			near, far = far, near
		}
		ours, theirs = append(ours, near), append(theirs, far)
	}
	if err := send(conn, supervisor.Request{Op: supervisor.OpExec, Command: command}, theirs); err != nil {
		CloseAll(ours)
		return nil, err
	}
	return ours, nil
}

// sendInput tells the supervisor of the input's end only if it has written all of it. stdin may be nil.
func sendInput(conn io.Writer, pipe io.WriteCloser, stdin io.Reader, fail context.CancelCauseFunc) {
	defer pipe.Close()
	for buffer := make([]byte, inputChunk); stdin != nil; {
		n, err := stdin.Read(buffer)
		if _, err := pipe.Write(buffer[:n]); err != nil {
			return // a command need not read it all
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			fail(fmt.Errorf("read the command's input: %w", err))
			return
		}
	}
	_ = json.NewEncoder(conn).Encode(supervisor.ExecUpdate{EndOfInput: true}) // the command may have ended
}

// copyOutput returns at the end of the output and of the errors.
func copyOutput(spec drivers.ExecSpec, pipes []*os.File, fail context.CancelCauseFunc) {
	var copying sync.WaitGroup
	for i, output := range []io.Writer{spec.Stdout, spec.Stderr} {
		copying.Go(func() {
			if _, err := io.Copy(cmp.Or(output, io.Discard), pipes[i]); err != nil {
				fail(fmt.Errorf("pass on the command's output: %w", err))
			}
		})
	}
	copying.Wait()
}

func sendSizes(ctx context.Context, conn io.Writer, sizes <-chan drivers.TerminalSize) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			if !open || json.NewEncoder(conn).Encode(supervisor.ExecUpdate{Size: (*supervisor.TerminalSize)(&size)}) != nil {
				return
			}
		}
	}
}

func resultOf(reply supervisor.Reply) (int, error) {
	switch {
	case reply.Exec == nil:
		return 0, errs.Errorf(errs.Conflict, "the task was started by an earlier version of Pannier, whose supervisor cannot run commands: restart the task")
	case reply.Exec.NotRunning:
		return 0, drivers.ErrNotRunning
	case reply.Exec.BadCommand:
		return 0, errs.Errorf(errs.Invalid, "%s", reply.Error)
	case reply.Error != "":
		return 0, errs.Errorf(errs.Unavailable, "%s", reply.Error)
	}
	return reply.Exec.Code, nil
}
