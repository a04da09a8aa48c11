package rpc

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
)

func TestPeersKnowEachOtherByTheirKeys(t *testing.T) {
	newKey := func() *tlsutil.NodeKey {
		key, err := tlsutil.LoadNodeKey(tlsutil.NewNodeSeed())
		must.NoError(t, err)
		return key
	}
	own, friend, stranger := newKey(), newKey(), newKey()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	server := &PeerServer{Mux: &Mux{}, Key: own, Logger: hclog.NewNullLogger(), Admit: func(key string) structs.NodeID {
		return map[string]structs.NodeID{friend.Public(): "friend"}[key]
	}}
	echo.Handle(server.Mux, func(ctx context.Context, _ *note) (*note, error) {
		return &note{string(Caller(ctx).CertifiedNode())}, nil
	})
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() { server.Serve(ctx, listener) })
	peer := structs.Peer{Address: listener.Addr().String(), Key: own.Public()}

	session, err := DialPeer(ctx, friend, peer)
	must.NoError(t, err)
	defer session.Close()
	reply, err := echo.Call(ctx, session, &note{})
	must.NoError(t, err)
	must.Eq(t, "friend", reply.Text)

	_, err = DialPeer(ctx, stranger, peer)
	must.Error(t, err)
	_, err = DialPeer(ctx, friend, structs.Peer{Address: peer.Address, Key: stranger.Public()})
	must.ErrorContains(t, err, "its key is not")

	must.Eq(t, witness.Alive, Probe(ctx, peer.Address, time.Minute))
	stop()
	serving.Wait()
	must.Eq(t, witness.Alive, Probe(t.Context(), peer.Address, time.Minute), must.Sprint("a refused connection is a live machine"))
}

func TestOnlySilenceFailsAProbe(t *testing.T) {
	for cause, want := range map[error]witness.Outcome{
		os.ErrDeadlineExceeded: witness.Silent, syscall.EHOSTUNREACH: witness.Silent,
		syscall.EMFILE: "", syscall.ENETUNREACH: "", &net.DNSError{IsTimeout: true}: "",
	} {
		must.Eq(t, want, outcomeOf(&net.OpError{Op: "dial", Err: cause}), must.Sprint(cause))
	}
}
