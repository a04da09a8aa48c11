package pause

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// keptOutput is how much of the end of a failed command's output its error has.
const keptOutput = 400

// Flush runs the command of the allocation's flush block, if it has one.
func (m *Manager) Flush(ctx context.Context, id structs.AllocID) error {
	a := m.find(id)
	if a == nil {
		return errNotHere(id)
	}
	group := a.handle.Current().Group()
	if group.Flush == nil {
		return nil
	}
	return a.runCommand(ctx, wire.TaskCommand{Task: group.TaskOf(*group.Flush).Name, Command: group.Flush.Line()}, false)
}

// runAfter runs every command, even if one fails.
func (a *allocation) runAfter(ctx context.Context, commands []wire.TaskCommand) error {
	var failures []error
	for _, command := range commands {
		if err := a.runCommand(ctx, command, true); err != nil {
			failures = append(failures, fmt.Errorf("after: %w", err))
		}
	}
	return errors.Join(failures...)
}

// runCommand returns nil if the command exits with 0. If patient, it waits for a task that is being restarted.
func (a *allocation) runCommand(ctx context.Context, command wire.TaskCommand, patient bool) error {
	t := a.task(command.Task)
	if t == nil {
		return fmt.Errorf("the allocation has no task %.140q", command.Task)
	}
	ctx, cancel := context.WithTimeout(ctx, wire.TaskCommandTimeout)
	defer cancel()
	for {
		output := &tail{}
		switch code, err := t.Exec(ctx, drivers.ExecSpec{Command: command.Command, Stdout: output, Stderr: output}); {
		case patient && errors.Is(err, drivers.ErrNotRunning) && !t.Dead() && ctx.Err() == nil:
			watch.Sleep(ctx, retryPause)
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("the command in task %q had not ended after %s", t.name, wire.TaskCommandTimeout)
		case err != nil:
			return err
		case code != 0:
			return fmt.Errorf("the command in task %q exited with %d: %q", t.name, code, bytes.TrimSpace(output.kept))
		default:
			return nil
		}
	}
}

// tail keeps the end of what is written to it. It is safe for concurrent use.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(0, len(t.kept)-keptOutput):]
	return len(data), nil
}
