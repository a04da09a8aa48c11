package copiers

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/transfer"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func newKey(t *testing.T) *tlsutil.NodeKey {
	key, err := tlsutil.LoadNodeKey(tlsutil.NewNodeSeed())
	must.NoError(t, err)
	return key
}

func TestASenderIsServedOnlyToItsReceiver(t *testing.T) {
	own, named, other := newKey(t), newKey(t), newKey(t)
	links := NewLinks(own)
	port, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	// Every node is admitted, as the node's witnesses are.
	stream := func(conn net.Conn, key string) { links.Serve(t.Context(), conn, key) }
	server := &rpc.PeerServer{Stream: stream, Key: own, Admit: func(string) structs.NodeID { return "any" }, Logger: hclog.NewNullLogger()}
	running.Go(func() { server.Serve(t.Context(), port) })

	sender := &copierTask{config: workload.CopierConfig{Kind: structs.CopySend}, dirs: drivers.Dirs{Secrets: testenv.ShortDir(t)}}
	process, err := net.Listen("unix", filepath.Join(sender.dirs.Secrets, copier.MoveSocket))
	must.NoError(t, err)
	context.AfterFunc(t.Context(), func() { _ = process.Close() })
	running.Go(func() {
		for conn, err := process.Accept(); err == nil; conn, err = process.Accept() {
			_, _ = fmt.Fprintln(conn, "the data")
			_ = conn.Close()
		}
	})
	fetch := func(key *tlsutil.NodeKey, alloc string) string {
		conn, err := rpc.DialPeerStream(t.Context(), key, structs.Peer{Address: port.Addr().String(), Key: own.Public()})
		must.NoError(t, err)
		defer conn.Close()
		_, _ = fmt.Fprintln(conn, alloc)
		refusal, _ := transfer.ReadLine(conn)
		data, _ := transfer.ReadLine(conn)
		return refusal + data
	}

	must.StrContains(t, fetch(named, "receiver"), "has no sender for allocation")
	links.follow(sender, wire.MoveOrder{Partner: "receiver", Node: "b", Peer: structs.Peer{Key: named.Public()}})
	must.Eq(t, "the data", fetch(named, "receiver"))
	must.StrContains(t, fetch(other, "receiver"), "has no sender for allocation")
	must.StrContains(t, fetch(named, "another"), "has no sender for allocation")
	must.Eq(t, "", fetch(named, ""))

	// To receive from a node gives that no way in.
	links.follow(&copierTask{config: workload.CopierConfig{Kind: structs.CopyReceive}}, wire.MoveOrder{Partner: "sender", Node: "c", Peer: structs.Peer{Key: other.Public()}})
	must.Eq(t, "", links.Admit(other.Public()))
	links.follow(sender, wire.MoveOrder{})
	must.Eq(t, "", links.Admit(named.Public()))
}

func TestEachRoundButTheLastBeginsWithOneFlush(t *testing.T) {
	var flushed []structs.AllocID
	sender := &copierTask{config: workload.CopierConfig{Kind: structs.CopySend, Shares: "writer"}, dirs: drivers.Dirs{Secrets: testenv.ShortDir(t)}}
	sender.flusher.run = func(_ context.Context, id structs.AllocID) error { flushed = append(flushed, id); return nil }
	links := NewLinks(newKey(t))
	links.follow(sender, wire.MoveOrder{Partner: "receiver", Peer: structs.Peer{Key: "key"}})
	for _, step := range []struct {
		line    string
		flushes int
	}{{"receiver 1", 1}, {"receiver 1", 1}, {"another 2", 1}, {"receiver 2", 2}, {"receiver", 2}} {
		ours, theirs := net.Pipe()
		var calling sync.WaitGroup
		calling.Go(func() {
			_, _ = fmt.Fprintln(theirs, step.line)
			_, _ = transfer.ReadLine(theirs)
		})
		links.Serve(t.Context(), ours, "key")
		calling.Wait()
		must.Eq(t, slices.Repeat([]structs.AllocID{"writer"}, step.flushes), flushed)
	}
}
