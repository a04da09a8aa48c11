package nomad_test

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/tlsutil/tlstest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func errorOf[T any](_ T, err error) error { return err }

func TestClientCertificateCannotActAsAServer(t *testing.T) {
	t.Parallel()
	authority := tlstest.NewAuthority(t)
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady, func(c *nomad.Config) { c.TLS = authority.Credentials(tlsutil.RoleServer) })
	follower := without(servers, nomadtest.Leader(t, servers...))[0]
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{follower.Addr()}, TLS: authority.Credentials(tlsutil.RoleClient)})
	defer link.Close()
	n, ctx := &bareNode{wire.Identity{Node: "n", Secret: "s"}, link}, t.Context()
	must.NoError(t, n.register(ctx))

	for _, err := range []error{
		errorOf(wire.Greet.Call(ctx, link, &wire.Greeting{})),
		errorOf(wire.Term.Call(ctx, link, &wire.Empty{})),
		errorOf(wire.LeaderHTTP.Dial(ctx, link)),
		errorOf(wire.HangUp.Call(ctx, link, &wire.NodeAddress{})),
		errorOf(wire.Forwarded(wire.Heartbeat).Call(ctx, link, &wire.HeartbeatRequest{Identity: n.Identity})),
		errorOf(wire.Controller.Call(ctx, rpc.Via(link, n.Address()), &structs.ControllerCall{})),
		errorOf(wire.NodeExpand.Call(ctx, rpc.Via(link, n.Address()), &structs.NodeExpandCall{})),
		wire.Logs.Call(ctx, rpc.Via(link, n.Address()), &wire.LogsRequest{}, nil),
		wire.Exec.Call(ctx, rpc.Via(link, n.Address()), &wire.ExecRequest{}, nil, nil),
	} {
		mustFailWith(t, errs.Denied, err)
	}
}
