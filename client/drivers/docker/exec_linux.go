package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/pannier-io/pannier/client/supervisor"
)

// detachKeys are what nobody types. Docker's own, Ctrl-P and Ctrl-Q, belong to the command.
const detachKeys = "ctrl-^,ctrl-@,ctrl-_,ctrl-@,ctrl-^,ctrl-_"

// Exec has the daemon run the command in the container, with which it ends.
func (w *supervisedContainer) Exec(ctx context.Context, exec supervisor.Exec) (int, error) {
	container := *w.id.Load()
	id, stream, err := w.startExec(container, exec)
	if errdefs.IsConflict(err) || errdefs.IsNotFound(err) {
		return 0, supervisor.ErrNotRunning
	} else if err != nil {
		return 0, fmt.Errorf("start the command: %w", err)
	}
	defer stream.Close()
	started, err := w.awaitExec(id, func(state execState) bool {
		return state.PID != 0 || state.CanRemove || !state.Running && state.ExitCode != 0
	})
	if err != nil {
		return 0, err
	}
	if exec.Started(); started.PID == 0 && !started.CanRemove {
		// The daemon gives its reason as the command's output.
		var reason strings.Builder
		_ = demultiplex(exec.TTY, &reason, &reason, stream.Reader)
		return 0, fmt.Errorf("%w: %s", supervisor.ErrBadCommand, strings.TrimSpace(reason.String()))
	}
	// Docker has no call that ends a command.
	kill := func() {
		if started.PID != 0 {
			supervisor.KillSession(started.PID, func(pid int) bool { return inContainer(pid, container) })
		}
	}
	defer context.AfterFunc(ctx, func() { kill(); time.AfterFunc(supervisor.KillGrace, stream.Close) })()

	defer w.feedExec(ctx, id, exec, stream)()
	output := newReadAhead(stream.Reader, func() bool { return inContainer(started.PID, container) })
	defer output.stop()
	defer stream.Close() // first, as both may be waiting for it
	if err := demultiplex(exec.TTY, exec.Stdout, exec.Stderr, output); err != nil {
		kill()
		return 0, fmt.Errorf("copy the command's output: %w", err)
	}
	ended, err := w.awaitExec(id, func(state execState) bool { return !state.Running || ctx.Err() != nil })
	if err == nil && ended.Running {
		err = supervisor.ErrNotRunning // nobody else is left to be told
	}
	if err != nil {
		kill()
	}
	return ended.ExitCode, err
}

// startExec does not heed the caller's going, since a command that may have started has to be found and killed.
func (w *supervisedContainer) startExec(container string, exec supervisor.Exec) (id string, stream client.HijackedResponse, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	created, err := w.api.ExecCreate(ctx, container, client.ExecCreateOptions{
		Cmd: exec.Args, TTY: exec.TTY, AttachStdin: true, AttachStdout: true, AttachStderr: true, DetachKeys: detachKeys,
	})
	if err != nil {
		return "", stream, err
	}
	options := client.ExecAttachOptions{TTY: exec.TTY}
	if exec.TTY {
		options.ConsoleSize = client.ConsoleSize{Height: uint(exec.Size.Rows), Width: uint(exec.Size.Columns)}
	}
	attached, err := w.api.ExecAttach(ctx, created.ID, options)
	return created.ID, attached.HijackedResponse, err
}

// feedExec is Exec.Feed for the daemon's stream.
func (w *supervisedContainer) feedExec(ctx context.Context, id string, exec supervisor.Exec, stream client.HijackedResponse) (stop func()) {
	resize := func(ctx context.Context, size supervisor.TerminalSize) {
		// The command may have ended.
		_, _ = w.api.ExecResize(ctx, id, client.ExecResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)})
	}
	if exec.TTY {
		resize(ctx, exec.Size) // daemons before version 23 take no first size
	}
	return exec.Feed(stream.Conn, stream.CloseWrite, resize)
}

type execState struct {
	Running       bool
	PID, ExitCode int
	// CanRemove is Podman's word that the command has run. It has forgotten the process by then.
	CanRemove bool
}

// inspectExec does without the library, which cannot read Podman's answer.
func (w *supervisedContainer) inspectExec(id string) (state execState, err error) {
	dial := w.api.Dialer()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	reply, err := (&http.Client{Transport: transport, Timeout: callTimeout}).Get("http://daemon/exec/" + id + "/json")
	if err != nil {
		return state, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return state, errhttp.ToNative(reply.StatusCode)
	}
	err = json.NewDecoder(reply.Body).Decode(&state)
	return state, err
}

// awaitExec polls, as the daemon has no call that waits for a command.
func (w *supervisedContainer) awaitExec(id string, reached func(execState) bool) (execState, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, retryPause/8) {
		switch state, err := w.inspectExec(id); {
		case errdefs.IsNotFound(err):
			return state, supervisor.ErrNotRunning
		case err != nil:
			return state, fmt.Errorf("ask the daemon about the command: %w", err)
		case reached(state):
			return state, nil
		}
		time.Sleep(pause)
	}
}

func demultiplex(terminal bool, stdout, stderr io.Writer, stream io.Reader) (err error) {
	if terminal {
		_, err = io.Copy(stdout, stream)
	} else {
		_, err = stdcopy.StdCopy(stdout, stderr, stream)
	}
	return err
}
