package taskapi

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// sizeWait is how long a command with a terminal waits for the caller's first message, which gives its size.
	sizeWait = time.Second
	// stdinChunk is within what one input of a Duplex may hold.
	stdinChunk = 64 << 10
)

// execSession joins a caller's websocket to a command on a node.
type execSession struct {
	call    *rest.Call
	alloc   *workload.Allocation
	request *wire.ExecRequest
	input   chan *wire.ExecInput
	// stop ends the session, and kills the command.
	stop context.CancelCauseFunc

	// socket is nil until the node is ready and the command is allowed.
	socket  *rest.Socket
	workers sync.WaitGroup
	// heard is true once a message has come from the caller.
	heard atomic.Bool
}

func execCommand(c *rest.Call) (any, error) {
	alloc, task, noTask := findTask(c)
	command, badCommand := commandOf(c)
	tty, badTTY := c.Params.Flag("tty")
	if err := cmp.Or(noTask, badCommand, badTTY, c.CheckUpgrade()); err != nil {
		return nil, err
	}
	if err := c.Streams.Take(); err != nil {
		return nil, err
	}
	defer c.Streams.Give()
	ctx, stop := context.WithCancelCause(c.Context)
	s := &execSession{
		call: c, alloc: alloc, input: make(chan *wire.ExecInput), stop: stop,
		request: &wire.ExecRequest{Alloc: alloc.ID, Task: task, Command: command, TTY: tty},
	}
	err := s.run(ctx)
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	stop(nil)
	if s.socket != nil {
		if err != nil && (c.Context.Err() != nil || !c.Server.Leading()) {
			err = errs.Errorf(errs.Uncertain, "the command was cut off, as the leader has changed or is stopping")
		}
		s.socket.Close(err)
		s.workers.Wait()
	}
	return nil, err
}

func commandOf(c *rest.Call) (command []string, err error) {
	if json.Unmarshal([]byte(c.Params.Get("command")), &command) != nil || len(command) == 0 || command[0] == "" {
		return nil, rest.Invalid(`the parameter command must be a JSON list that starts with a program, such as ["ls", "-l"]`)
	}
	return command, nil
}

func (s *execSession) run(ctx context.Context) error {
	running, ended := context.WithCancel(ctx)
	defer ended()
	var exit *wire.ExecExit
	err := s.call.Server.Router.OnNode(ctx, s.alloc.Node, func(onNode context.Context, node rpc.Target) error {
		return wire.Exec.Call(onNode, node, s.request, s.input, func(output *wire.ExecOutput) error {
			switch {
			case s.socket == nil:
				return s.open(ctx, running, output.Ready != nil && output.Ready.Isolated)
			case output.Exit != nil:
				exit = output.Exit
				return nil
			}
			return s.socket.Write(ctx, api.ExecOutput{Stdout: execData(output.Stdout), Stderr: execData(output.Stderr)})
		})
	})
	ended()
	if exit == nil {
		return cmp.Or(err, errs.Errorf(errs.Uncertain, "the node did not say how the command ended"))
	}
	if err := s.socket.Write(ctx, api.ExecOutput{Exited: true, Result: &api.ExecResult{ExitCode: exit.Code}}); err != nil {
		return err
	}
	// To close before a slow caller has read all could reset the connection, and lose the end of the output.
	_ = s.socket.Ping(ctx) // most callers close instead of answering
	return nil
}

func execData(data []byte) *api.ExecData {
	if len(data) == 0 {
		return nil
	}
	return &api.ExecData{Data: data}
}

// open allows the command or refuses it, now that the node has said how its task is isolated. running ends with the command.
func (s *execSession) open(ctx, running context.Context, isolated bool) (err error) {
	c := s.call
	allowed := func() error {
		if err := reauthorize(c); err != nil || isolated {
			return err
		}
		return c.Require(s.alloc.Namespace, acl.AllocNodeExec)
	}
	if err := allowed(); err != nil {
		return err
	}
	if s.socket, err = c.Upgrade(); err != nil {
		return err
	}
	accessor := ""
	if c.Token != nil {
		accessor = c.Token.AccessorID
	}
	c.Logger.Info("running a command in a task", "namespace", s.alloc.Namespace, "alloc", s.alloc.ID, "task", s.request.Task,
		"program", s.request.Command[0], "tty", s.request.TTY, "accessor", accessor)

	// Each of these can wait for long, and must not hold up another.
	s.workers.Go(func() { s.stop(s.passInput(running)) })
	s.workers.Go(func() { s.startIfSilent(running) })
	s.workers.Go(func() { s.repeat(ctx, allowed) })
	// While the command takes no input, only a write shows that the caller has gone.
	// To cancel one would close the socket before the caller is told why.
	s.workers.Go(func() {
		s.repeat(running, func() error { return s.socket.Write(context.WithoutCancel(ctx), api.ExecOutput{}) })
	})
	return nil
}

// passInput reads until the socket is closed. What comes after the command has ended is dropped.
func (s *execSession) passInput(running context.Context) error {
	for {
		var message api.ExecInput
		if err := s.socket.Read(context.WithoutCancel(running), &message); err != nil {
			return err
		}
		s.heard.Store(true)
		for _, input := range execInputs(message) {
			// Nothing may follow an input that was dropped, least of all the end.
			if running.Err() == nil {
				_ = put(running, s.input, input)
			}
		}
	}
}

// execInputs returns at least one.
func execInputs(message api.ExecInput) []*wire.ExecInput {
	inputs := []*wire.ExecInput{{Size: (*wire.TerminalSize)(message.TTYSize)}}
	if stdin := message.Stdin; stdin != nil {
		for chunk := range slices.Chunk(stdin.Data, stdinChunk) {
			if inputs[len(inputs)-1].Stdin != nil {
				inputs = append(inputs, &wire.ExecInput{})
			}
			inputs[len(inputs)-1].Stdin = chunk
		}
		inputs[len(inputs)-1].CloseStdin = stdin.Close
	}
	return inputs
}

// startIfSilent starts the command of a caller that sends nothing, once it has answered a ping. The node waits
// for such a sign, since an agent that has not had the websocket's opening sends the request again.
func (s *execSession) startIfSilent(running context.Context) {
	if s.request.TTY {
		select {
		case <-time.After(sizeWait):
		case <-running.Done():
			return
		}
	}
	if !s.heard.Load() && s.socket.Ping(context.WithoutCancel(running)) == nil {
		_ = put(running, s.input, &wire.ExecInput{})
	}
}

// repeat stops the session if the step fails.
func (s *execSession) repeat(ctx context.Context, step func() error) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := step(); err != nil {
				s.stop(err)
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
