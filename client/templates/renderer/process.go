package renderer

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// maxTime and maxMemory bound the rendering of one template.
	maxTime   = 20 * time.Second
	maxMemory = 256 << 20
	// exitMemory is the status of a process that has used more.
	exitMemory = 3
)

// Process is the agent's end of one. It is for one goroutine.
type Process struct {
	requests *gob.Encoder
	results  chan *Result
	stop     func()
	// ended is closed once cause is set.
	ended chan struct{}
	cause error
}

// Start calls changed whenever a template may have to be rendered again, which includes the process's end.
// own runs the work that waits for the process, as background.Group.Go does.
func Start(setup Setup, changed func(), own func(func(context.Context)) (stop func())) (*Process, error) {
	cmd := exec.Command("/proc/self/exe", argument)
	cmd.Env, cmd.Dir = []string{"GOMAXPROCS=2"}, "/"
	in, badIn := cmd.StdinPipe()
	out, badOut := cmd.StdoutPipe()
	if err := errors.Join(badIn, badOut); err != nil {
		return nil, err
	}
	p, started := &Process{requests: gob.NewEncoder(in), results: make(chan *Result, 1), ended: make(chan struct{})}, make(chan error, 1)
	p.stop = own(func(ctx context.Context) {
		defer close(p.ended)
		p.cause = cmd.Start()
		if started <- p.cause; p.cause != nil {
			return
		}
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
		p.receive(gob.NewDecoder(out), changed)
		_ = cmd.Process.Kill() // it may only have written nonsense
		if p.cause = explainEnd(cmd.Wait()); ctx.Err() == nil {
			changed()
		}
	})
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start the process that renders templates: %w", err)
	}
	_ = p.requests.Encode(setup) // Render finds out
	return p, nil
}

func (p *Process) receive(from *gob.Decoder, changed func()) {
	for {
		var m message
		if from.Decode(&m) != nil {
			return
		}
		if m.Result == nil {
			changed()
		} else {
			p.results <- m.Result // there is one for each request, and room for it
		}
	}
}

func explainEnd(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitMemory {
		return errs.Errorf(errs.Invalid, "it takes more than %d MiB of memory, which is the limit", maxMemory>>20)
	}
	return fmt.Errorf("the process that renders it has ended: %w", err)
}

// Render stops the process if it returns an error.
func (p *Process) Render(ctx context.Context, request Request) (_ *Result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, fmt.Errorf("it takes more than %s to render, which is the limit", maxTime))
	defer cancel()
	defer context.AfterFunc(ctx, p.stop)()
	_ = p.requests.Encode(request) // then it has ended
	select {
	case result := <-p.results:
		return result, nil
	case <-p.ended:
		return nil, cmp.Or(context.Cause(ctx), p.cause)
	}
}

// Ended reports whether the process is gone.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Stop does not wait.
func (p *Process) Stop() { p.stop() }
