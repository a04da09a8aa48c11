// hashicorp/raft reads a peer's ID without its lock while it changes the peer's address. The ID stays
// the same, but the race detector would fail this test now and then.
//go:build !race

package nomad_test

import (
	"net"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
)

func TestEveryServerMayChangeItsAddress(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t, nomadtest.Steady)
	mark(t, nomadtest.Leader(t, servers...), "kept")
	// The old ports stay taken, so that no other test's server answers there.
	for _, s := range servers {
		must.NoError(t, s.Crash())
		occupy(t, s.Addr())
	}
	var moved []*nomad.Server
	for _, s := range servers {
		moved = append(moved, nomadtest.Launch(t, inDir(dirs[s]), joining(moved...), unhurried))
	}
	awaitVoters(t, moved...)
	awaitMark(t, "kept", moved...)
}

func occupy(t *testing.T, address string) {
	if listener, err := net.Listen("tcp", address); err == nil {
		t.Cleanup(func() { _ = listener.Close() })
	}
}
