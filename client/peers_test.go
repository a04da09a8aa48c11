package client

import (
	"net"
	"testing"

	"github.com/shoenig/test/must"
)

func TestThePeerPortAndKeyLastUntilTheMachineChanges(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	defer taken.Close()
	w := newWorld(t)
	w.config.Peers = PeerConfig{Port: taken.Addr().(*net.TCPAddr).Port}
	_, err = New(w.config)
	must.ErrorContains(t, err, "ports.peer")

	w.config.Peers.OrAnyPort = true
	w.startAgent()
	first := w.client.node.get().Info
	must.Eq(t, []int{w.client.peers.listener.Addr().(*net.TCPAddr).Port}, first.ReservedPorts)
	w.stopAgent()
	w.startAgent()
	must.Eq(t, first.Peer, w.client.node.get().Info.Peer)

	w.stopAgent()
	w.config.boot = "a copy's"
	w.startAgent()
	must.NotEq(t, first.Peer.Key, w.client.node.get().Info.Peer.Key)
}
