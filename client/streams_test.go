package client

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/rpc/rpctest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (w *world) serverSession() (session *rpc.Session) {
	w.until("a session", func() bool {
		session = w.server.session
		return session != nil && !session.Closed()
	})
	return session
}

func TestHeartbeatsGoOnBesideASaturatingStream(t *testing.T) {
	w := newWorld(t)
	proxy := rpctest.NewProxy(t, func() string { return w.server.address })
	w.config.Servers = []string{proxy.Addr}
	w.startAgent()
	w.place(service("big"))
	w.awaitStatus("big", workload.AllocRunning)
	must.NoError(t, os.WriteFile(filepath.Join(w.config.AllocDir, "big", "alloc", "logs", "main.stdout.0"), make([]byte, 4<<20), 0o644))

	session := w.serverSession()
	var streaming sync.WaitGroup
	defer streaming.Wait()
	defer session.Close()
	streaming.Go(func() {
		_ = wire.Logs.Call(t.Context(), session, &wire.LogsRequest{Alloc: "big", Task: "main"}, func(*wire.LogFrame) error { return nil })
	})
	<-proxy.Stalled
	for range 5 {
		var before int
		w.Change(func() { before = w.server.heartbeats })
		w.client.heartbeatNow.Notify()
		w.until("a heartbeat", func() bool { return w.server.heartbeats > before })
	}
	// A heartbeat that was late would have ended the session, and gone on another.
	must.False(t, session.Closed())
	must.NoError(t, w.client.Health())
}

func TestACommandStartsOnlyOnceTheServerHasHeardOfItsIsolation(t *testing.T) {
	w := start(t)
	exposed := service("exposed")
	mainOf(exposed).Driver = workload.DriverRawExec
	for alloc, isolated := range map[*workload.Allocation]bool{service("isolated"): true, exposed: false} {
		w.place(alloc)
		w.awaitStatus(alloc.ID, workload.AllocRunning)
		run := func(ctx context.Context, allow bool) (outputs []*wire.ExecOutput, err error) {
			input := make(chan *wire.ExecInput, 1)
			request := &wire.ExecRequest{Alloc: alloc.ID, Task: "main", Command: []string{"echo", "hello"}}
			err = wire.Exec.Call(ctx, w.serverSession(), request, input, func(output *wire.ExecOutput) error {
				if outputs = append(outputs, output); output.Ready != nil {
					if allow {
						input <- &wire.ExecInput{}
					}
					close(input)
				}
				return nil
			})
			return outputs, err
		}
		ready := &wire.ExecOutput{Ready: &wire.ExecReady{Isolated: isolated}}
		outputs, err := run(t.Context(), false)
		must.ErrorContains(t, err, "not started")
		must.Eq(t, []*wire.ExecOutput{ready}, outputs)

		outputs, err = run(t.Context(), true)
		must.NoError(t, err)
		must.Eq(t, []*wire.ExecOutput{ready, {Stdout: []byte(alloc.ID + "/main: echo hello")}, {Exit: &wire.ExecExit{Code: 2}}}, outputs)
	}
}

func TestANodeCanRefuseEveryCommand(t *testing.T) {
	w := newWorld(t)
	w.config.DisableRemoteExec = true
	w.startAgent()
	w.place(service("web"))
	w.awaitStatus("web", workload.AllocRunning)
	request := &wire.ExecRequest{Alloc: "web", Task: "main", Command: []string{"true"}}
	err := wire.Exec.Call(t.Context(), w.serverSession(), request, nil, func(*wire.ExecOutput) error { return errs.Errorf(errs.Internal, "it is ready to run") })
	must.Eq(t, errs.Denied, errs.ClassOf(err))
}
