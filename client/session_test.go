package client

import (
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/workload"
)

func TestTheNodeRegistersWhatItMeasuresAndAgainWhenAsked(t *testing.T) {
	w := newWorld(t)
	w.server.ttl, w.config.Node.Total.MemoryMB = 100*time.Millisecond, 512
	w.startAgent()
	w.tell(func() {})
	w.until("heartbeats, and good health", func() bool { return w.server.heartbeats > 3 && w.client.Health() == nil })
	var registrations int
	w.Change(func() {
		info := w.server.registrations[0].Info
		must.Eq(t, 512, info.Total.MemoryMB)
		must.Positive(t, info.Total.CPU)
		must.Eq(t, runtime.GOOS, info.Attributes["kernel.name"])
		must.True(t, info.Drivers[workload.DriverExec].Healthy)
		registrations, w.server.wantsRegister = len(w.server.registrations), true
	})
	w.until("another registration", func() bool { return len(w.server.registrations) > registrations })
	w.Change(func() { w.server.registrations = nil })
	w.until("a forgotten node to register", func() bool { return len(w.server.registrations) > 0 })
}

func TestTheNodeGoesToTheLeaderAndLeavesItWhenSilent(t *testing.T) {
	w := newWorld(t)
	follower, leader := w.server, newFakeServer(t, &w.Monitor)
	w.Change(func() {
		for _, s := range []*fakeServer{follower, leader} {
			s.ttl, s.servers = 100*time.Millisecond, []string{leader.address, follower.address}
		}
	})
	w.startAgent()
	w.until("heartbeats at the leader", func() bool { return leader.heartbeats > 1 })
	var before int
	w.Change(func() { leader.silent, before = true, follower.heartbeats })
	w.until("heartbeats at the follower", func() bool { return follower.heartbeats > before+2 })
	w.Change(func() { leader.silent, before = false, leader.heartbeats })
	w.until("a return to the leader", func() bool { return leader.heartbeats > before+2 })
}

func TestASecondAgentCannotUseTheSameFolder(t *testing.T) {
	w := start(t)
	_, err := New(w.config)
	must.ErrorContains(t, err, "another agent is using this data folder")
	must.FileMode(t, filepath.Join(w.config.StateDir, "client.db"), 0o600)
}
