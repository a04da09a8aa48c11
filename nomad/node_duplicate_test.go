package nomad_test

import (
	"context"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// agent is one run of an agent of node "n".
type agent struct {
	*bareNode
	machine structs.Machine
	address string
}

func agentOn(t *testing.T, s *nomad.Server, machine structs.Machine, address string) *agent {
	mux := &rpc.Mux{}
	wire.Controller.Handle(mux, func(context.Context, *structs.ControllerCall) (*structs.ControllerResult, error) {
		return &structs.ControllerResult{NextToken: machine.Run}, nil
	})
	return &agent{dialAs(t, s, wire.Identity{Node: "n", Secret: "secret", Run: machine.Run}, mux), machine, address}
}

func (a *agent) register(ctx context.Context) error {
	_, err := wire.Register.Call(ctx, a.link, &wire.RegisterRequest{Identity: a.Identity, Machine: a.machine, Info: structs.NodeInfo{Address: a.address}})
	return err
}

func mustReach(t *testing.T, s *nomad.Server, a *agent) {
	t.Helper()
	result, err := s.Router.CallController(t.Context(), "n", &structs.ControllerCall{})
	must.NoError(t, err)
	must.Eq(t, a.Run, result.NextToken)
}

func TestSecondAgentOfANodeIsRefused(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]string{"at another address": "192.0.2.2", "at the same address": "192.0.2.1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := nomadtest.Server(t, nomadtest.Steady, heartbeatTimeout(time.Hour))
			original := agentOn(t, s, structs.Machine{Run: "original", Boot: "1"}, "192.0.2.1")
			must.NoError(t, original.register(t.Context()))
			clone := agentOn(t, s, structs.Machine{Run: "clone", Boot: "2"}, address)
			var refusal error
			nomadtest.Await(t, "the clone to be told what it is", func() bool {
				_, err := original.beat(t.Context())
				must.NoError(t, err)
				refusal = clone.register(t.Context())
				mustFailWith(t, errs.Conflict, refusal)
				return errs.ReasonOf(refusal) == errs.ReasonOtherMachine
			})
			must.ErrorContains(t, refusal, "node reset-identity")

			_, beatErr := clone.beat(t.Context())
			_, syncErr := clone.sync(t.Context(), "")
			_, reportErr := wire.Report.Call(t.Context(), clone.link, &wire.ReportRequest{Identity: clone.Identity})
			for _, err := range []error{beatErr, syncErr, reportErr} {
				mustFailWith(t, errs.NotFound, err)
			}
			mustReach(t, s, original)
		})
	}
}

func TestRestartedAgentIsTakenAtOnceAndARebootedOneSoon(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t, nomadtest.Steady, heartbeatTimeout(time.Hour))
	first := agentOn(t, s, structs.Machine{Run: "1", Boot: "1", Firmware: "f"}, "192.0.2.1")
	must.NoError(t, first.register(t.Context()))
	second := agentOn(t, s, structs.Machine{Run: "2", Boot: "1", Firmware: "f"}, "192.0.2.1")
	must.NoError(t, second.register(t.Context()))
	mustReach(t, s, second)
	mustFailWith(t, errs.Conflict, first.register(t.Context()))

	second.link.Close()
	rebooted := agentOn(t, s, structs.Machine{Run: "3", Boot: "2", Firmware: "f"}, "192.0.2.9")
	nomadtest.Await(t, "the rebooted machine to be accepted", func() bool { return rebooted.register(t.Context()) == nil })
	mustReach(t, s, rebooted)
}
