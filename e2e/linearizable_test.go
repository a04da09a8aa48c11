//go:build linux

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptrace"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

// Every request takes effect at one moment between its sending and its answer, through whichever server, and
// whatever becomes of the leader. One whose outcome is said to be unknown takes effect later or never.
func TestTheAPIIsLinearizableThroughLeaderChanges(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Servers: 3, Clients: []string{}, Proxied: true})
	h := &apiHistory{t: t, began: time.Now()}
	stopClients := h.startClients(w)
	defer stopClients()

	for _, fault := range []func(leader *cluster.Host){
		func(leader *cluster.Host) { h.freeze(w, leader, true) },
		func(leader *cluster.Host) {
			leader.PowerOff()
			h.awaitProgress(w)
			w.Must(leader.PowerOn())
		},
		func(leader *cluster.Host) { h.freeze(w, leader, false) },
		func(leader *cluster.Host) {
			w.Must(leader.StopAgent(w.Ctx, syscall.SIGTERM)) // it hands over first
			w.Must(leader.StartAgent())
		},
		func(leader *cluster.Host) { h.freeze(w, leader, true) },
	} {
		h.awaitProgress(w)
		fault(w.Leader())
	}
	h.awaitProgress(w)
	stopClients()
	for _, key := range historyKeys {
		h.insist(w, w.Leader(), jobRequest{kind: readJob, key: key})
	}
	h.mustBe(porcupine.Ok)

	// The same check does not pass a stale read.
	leader := w.Leader()
	behind := w.Servers[slices.IndexFunc(w.Servers, func(s *cluster.Host) bool { return s != leader })]
	h, key := &apiHistory{t: t, began: time.Now()}, "stale"
	w.Until("the follower to catch up", func() bool {
		return h.send(w.Ctx, behind, jobRequest{kind: readJobStale, key: key}).outcome == answered
	})
	behind.CutOff()
	h.insist(w, leader, jobRequest{kind: writeJob, key: key})
	h.insist(w, behind, jobRequest{kind: readJobStale, key: key})
	behind.Reconnect()
	h.mustBe(porcupine.Illegal)
}

var historyKeys = []string{"one", "two", "three"}

// startClients gives each server two. The function that it returns waits for their last answers.
func (h *apiHistory) startClients(w *harness.World) (stop func()) {
	ctx, cancel := context.WithCancel(w.Ctx)
	var clients sync.WaitGroup
	for seed, server := range slices.Concat(w.Servers, w.Servers) {
		clients.Go(func() {
			random, seen := rand.New(rand.NewPCG(uint64(seed), 0)), map[string]jobVersion{}
			for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
				kinds := []jobRequestKind{readJob, readJob, readJob, writeJob, swapJob, swapJob, purgeJob}
				request := jobRequest{kind: kinds[random.IntN(len(kinds))], key: historyKeys[random.IntN(len(historyKeys))]}
				request.expected = seen[request.key]
				if answer := h.send(w.Ctx, server, request); answer.outcome == answered {
					seen[request.key] = answer.version
				}
			}
		})
	}
	return func() { cancel(); clients.Wait() }
}

// freeze pauses the leader until its successor has changed every key. It wakes to requests that were sent after that,
// still believing that it leads. If it is cut off too, nobody tells it otherwise.
func (h *apiHistory) freeze(w *harness.World, leader *cluster.Host, cutOff bool) {
	w.Must(leader.SignalAgent(syscall.SIGSTOP))
	if cutOff {
		leader.CutOff()
	}
	successor := w.Leader()
	var sent, done sync.WaitGroup
	for _, key := range historyKeys {
		h.insist(w, successor, jobRequest{kind: writeJob, key: key})
		for _, kind := range []jobRequestKind{readJob, readJob, readJob, readJob, purgeJob} {
			sent.Add(1)
			wasSent := sync.OnceFunc(sent.Done)
			ctx := httptrace.WithClientTrace(w.Ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { wasSent() }})
			done.Go(func() {
				defer wasSent()
				h.send(ctx, leader, jobRequest{kind: kind, key: key})
			})
		}
	}
	sent.Wait()
	w.Must(leader.SignalAgent(syscall.SIGCONT))
	w.Until("the deposed leader to step down", func() bool {
		address, _ := leader.API().Leader(w.Ctx) // an error is no leader
		return address != leader.RPCAddress()
	})
	leader.Reconnect()
	done.Wait()
}

// insist repeats the request until it is answered.
func (h *apiHistory) insist(w *harness.World, server *cluster.Host, request jobRequest) {
	w.Until(fmt.Sprint(server.Name, " to answer"), func() bool { return h.send(w.Ctx, server, request).outcome == answered })
}

func (h *apiHistory) awaitProgress(w *harness.World) {
	const writes = 30
	before := h.applied.Load()
	w.Until("more writes", func() bool { return h.applied.Load() >= before+writes })
}

func (h *apiHistory) mustBe(want porcupine.CheckResult) {
	h.t.Helper()
	got, info := porcupine.CheckOperationsVerbose(jobModel, h.operations, cluster.Timeout)
	if got != want {
		picture := h.t.ArtifactDir() + "/history.html"
		must.NoError(h.t, porcupine.VisualizePath(jobModel, info, picture))
		h.t.Fatalf("the history is %s, not %s; go test -artifacts keeps %s", got, want, picture)
	}
	h.t.Logf("%d requests, of which %d were writes that took effect and %d had no known outcome: %s", len(h.operations), h.applied.Load(), h.unknown.Load(), got)
}
