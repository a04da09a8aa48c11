//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/nomad/archive"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// restoreTime is added to the usual wait, as all servers restore a large state on the same cores.
const restoreTime = 4 * time.Minute

// seed adds the volumes source[from] to source[to-1] far faster than requests could. It registers the first, applies
// the same command for the others to a copy of the state, and restarts the servers from a Raft snapshot of that copy.
// adjust may change each command.
func (r *rig) seed(source string, from, to int, adjust func(*structs.VolumeOrder)) error {
	first := structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: volumeID(source, from)}
	if err := r.registerRange(source, from, from+1); err != nil {
		return err
	}
	store, header, err := r.copyState()
	if err != nil {
		return err
	}
	like, index := store.Snapshot().Volume(first).Spec, store.Snapshot().Index()
	const together = 1000
	for next := from + 1; next < to; {
		var entries []state.Entry
		for ; next < to && len(entries) < together; next++ {
			order := structs.VolumeOrder{Spec: like}
			order.Spec.ID, order.Spec.Name = volumeID(source, next), volumeID(source, next)
			adjust(&order)
			entries = append(entries, state.Entry{Index: index, At: time.Now(), Command: &state.PutVolume{Order: order}})
		}
		results, err := store.ApplyAll(entries)
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		if err != nil {
			return err
		}
	}
	folder, err := r.writeSnapshot(store.Snapshot(), header)
	if err != nil {
		return err
	}
	return errors.Join(r.restartFrom(folder, index, volumeID(source, to-1)), os.RemoveAll(folder))
}

// copyState also returns the byte that starts a snapshot which no key file seals.
func (r *rig) copyState() (store *state.Store, header []byte, err error) {
	var backup, content bytes.Buffer
	if err := r.api.SaveBackup(r.ctx, api.Query{}, &backup); err != nil {
		return nil, nil, err
	}
	if _, err := archive.Unpack(&backup, &content); err != nil {
		return nil, nil, err
	}
	store, header = state.NewStore(), bytes.Clone(content.Next(1))
	return store, header, store.Restore(&content)
}

// writeSnapshot returns the folder of a Raft snapshot at the state's index, which must be of the present term.
func (r *rig) writeSnapshot(snap *state.Snapshot, header []byte) (folder string, err error) {
	listed, badMembers := r.api.RaftConfiguration(r.ctx, api.Query{})
	gauges, badGauges := r.gauges(r.leader)
	files, badFiles := raft.NewFileSnapshotStoreWithLogger(r.Dir, 1, hclog.NewNullLogger())
	if err := errors.Join(badMembers, badGauges, badFiles); err != nil {
		return "", err
	}
	var members raft.Configuration
	for _, server := range listed.Servers {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(server.ID), Address: raft.ServerAddress(server.Address)})
	}
	_, addresses := raft.NewInmemTransport("")
	sink, err := files.Create(raft.SnapshotVersionMax, snap.Index(), uint64(gauges["pannier_raft_term"]), members, snap.Index(), addresses)
	if err != nil {
		return "", err
	}
	_, err = sink.Write(header)
	return filepath.Join(r.Dir, "snapshots", sink.ID()), errors.Join(err, snap.Persist(sink), sink.Close())
}

// restartFrom makes the snapshot each server's only one, and waits until all have the volume.
func (r *rig) restartFrom(folder string, index uint64, volume string) error {
	onEach := func(do func(*cluster.Host) error) func() error {
		return func() error {
			var g errgroup.Group
			for _, server := range r.Servers {
				g.Go(func() error { return do(server) })
			}
			return g.Wait()
		}
	}
	r.restarts++
	return inOrder(
		onEach(func(h *cluster.Host) error {
			return cluster.Await(r.ctx, h.Name+" to reach the snapshot's index", func() error {
				gauges, err := r.gauges(h)
				if applied := uint64(gauges["pannier_raft_applied_index"]); err == nil && applied < index {
					err = fmt.Errorf("it is at %d, not %d", applied, index)
				}
				return err
			})
		}),
		onEach(func(h *cluster.Host) error { return h.StopAgent(r.ctx, syscall.SIGKILL) }),
		onEach(func(h *cluster.Host) error {
			snapshots := filepath.Join(h.Dir, "server", "raft", "snapshots")
			return errors.Join(os.RemoveAll(snapshots), os.CopyFS(filepath.Join(snapshots, filepath.Base(folder)), os.DirFS(folder)))
		}),
		// A copy that is still on its way to the disk would hold up the first commits.
		func() error { syscall.Sync(); return nil },
		onEach((*cluster.Host).StartAgent),
		onEach(func(h *cluster.Host) error {
			err := r.awaitVolume(h, volume)
			for began := time.Now(); err != nil && r.ctx.Err() == nil && time.Since(began) < restoreTime; {
				err = r.awaitVolume(h, volume)
			}
			return err
		}),
		r.findLeader,
	)
}

func (r *rig) awaitVolume(server *cluster.Host, id string) error {
	return cluster.Await(r.ctx, server.Name+" to have "+id, func() error {
		_, _, err := server.API().Volume(r.ctx, id, api.Query{Stale: true})
		return err
	})
}
