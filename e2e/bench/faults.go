//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/structs"
)

const (
	lostNodes  = 100
	unfinished = 100
	hungCalls  = 200
	elections  = 5
	// returnTime lets every node find the leader, and a follower that watches it.
	returnTime = 10 * time.Second
)

// loseNodes silences a hundred nodes with five volumes each, and watches the others' heartbeats.
func (r *rig) loseNodes() error {
	const extra = 5 * lostNodes
	kept := len(r.fleet.nodes)
	setEligible := func(eligible bool) func() error {
		return func() error {
			return inParallel(kept, func(i int) error {
				_, err := r.api.SetNodeEligible(r.ctx, string(r.fleet.nodes[i].identity.Node), eligible)
				return err
			})
		}
	}
	if err := inOrder(
		func() error { return r.fleet.grow(r.ctx, lostNodes) },
		func() error { return r.register("extra", extra) },
		setEligible(false),
		func() error { return r.start("extra", "extra", extra, structs.SingleNodeWriter) },
		setEligible(true),
	); err != nil {
		return err
	}
	r.fleet.lose(lostNodes)
	r.fleet.slowestHeartbeat()
	pause(r.ctx, 25*time.Second) // they are down after 15
	slowest := r.fleet.slowestHeartbeat()
	down, _, err := r.api.Nodes(r.ctx, api.Query{Filter: `Status == "down"`})
	if err == nil && len(down) < lostNodes {
		err = fmt.Errorf("only %d nodes went down", len(down))
	}
	r.results.set("100 nodes lost: slowest other heartbeat, ms", ms(slowest))
	r.results.set("100 nodes lost: others marked down", float64(len(down)-lostNodes))
	return err
}

// hangPlugin fills another plugin's every turn with calls that never end.
func (r *rig) hangPlugin() error {
	for i := range hungCalls {
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
		_, err := r.api.CreateVolume(ctx, volumeSpec(fmt.Sprint("hung-", i), hungPlugin))
		cancel()
		if ctx.Err() == nil || api.StatusOf(err) != 0 {
			return fmt.Errorf("a create of the hung plugin ended: %w", err)
		}
	}
	if err := r.fleet.take(r.ctx, heldCalls, structs.DefaultStorageSettings().Defaults.MaxConcurrentCalls); err != nil {
		return err
	}
	if err := r.timeCycle("attach and release while another plugin hangs, ms"); err != nil {
		return err
	}
	return inParallel(hungCalls, func(i int) error {
		_, err := r.api.DeregisterVolume(r.ctx, fmt.Sprint("hung-", i), true)
		return err
	})
}

// failOver kills one leader after another in the middle of a hundred releases.
func (r *rig) failOver() error {
	r.fleet.holdDetaches.Store(true)
	defer r.fleet.holdDetaches.Store(false)
	if err := inOrder(
		func() error { return r.start("unfinished", "idle", unfinished, structs.SingleNodeWriter) },
		func() error { _, err := r.api.StopJob(r.ctx, "unfinished", true); return err },
	); err != nil {
		return err
	}
	for run := 1; run <= elections; run++ {
		pause(r.ctx, returnTime)
		if err := inOrder(r.findLeader, func() error { return r.timeElection(run) }); err != nil {
			return err
		}
	}
	return nil
}

// timeElection brings the old leader back afterwards, and waits for it to catch up.
func (r *rig) timeElection(run int) error {
	old := r.leader
	old.PowerOff()
	pause(r.ctx, 100*time.Millisecond) // no election is as quick as that
	r.fleet.forget(heldCalls)
	if err := r.fleet.take(r.ctx, heldCalls, 1); err != nil {
		return err
	}
	called := time.Now()
	if err := r.findLeader(); err != nil {
		return err
	}
	elected, err := electionTime(r.leader)
	r.results.set(fmt.Sprintf("election %d to first plugin call, ms", run), ms(called.Sub(elected)))
	if err := errors.Join(err, old.PowerOn()); err != nil {
		return err
	}
	return r.awaitVolume(old, volumeID("idle", 0))
}

// restart times a follower from its start until it answers from its state. Restoring a backup leaves it a snapshot of all of that.
func (r *rig) restart(size int) error {
	r.fleet.lose(len(r.fleet.nodes))
	var backup bytes.Buffer
	follower := r.Servers[slices.IndexFunc(r.Servers, func(h *cluster.Host) bool { return h != r.leader })]
	var began time.Time
	err := inOrder(
		r.findLeader,
		func() error { return r.api.SaveBackup(r.ctx, api.Query{}, &backup) },
		func() error { _, err := r.api.RestoreBackup(r.ctx, &backup); return err },
		func() error {
			_, err := r.api.ApplyVolumeClass(r.ctx, &api.VolumeClassSpec{Name: "mark", PluginID: string(instantPlugin)})
			return err
		},
		func() error {
			return cluster.Await(r.ctx, follower.Name+" to catch up", func() error {
				_, _, err := follower.API().VolumeClass(r.ctx, "mark", api.Query{Stale: true})
				return err
			})
		},
		func() error { return follower.StopAgent(r.ctx, syscall.SIGKILL) },
		func() error { began = time.Now(); return follower.StartAgent() },
		func() error { return r.awaitVolume(follower, volumeID("idle", size-1)) },
	)
	r.results.set("restart from a snapshot, ms", ms(time.Since(began)))
	return err
}
