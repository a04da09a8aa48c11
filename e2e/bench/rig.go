//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// All the nodes share one address. Finished work is collected soon, so that a soak can show a plateau.
const serverConfig = `
limits {
  http_max_conns_per_client = 0
  rpc_max_conns_per_client  = 0
}
server {
  heartbeat_grace   = "5s"
  eval_gc_threshold = "5s"
}`

// rig is one cluster under measurement.
type rig struct {
	*cluster.Cluster
	ctx     context.Context
	options options
	fleet   *fleet
	leader  *cluster.Host
	api     *api.Client
	results *table
	jobs    atomic.Int64
	// restarts counts the times that all servers were restarted at once.
	restarts int
}

func withRig(ctx context.Context, o options, results *table, measure func(*rig) error) (err error) {
	c, err := cluster.New(cluster.Options{Binary: o.binary, Servers: 3, Config: func(*cluster.Host) string { return serverConfig }})
	if err != nil {
		return err
	}
	r := &rig{Cluster: c, ctx: ctx, options: o, fleet: newFleet(c), results: results}
	defer func() {
		if err != nil && ctx.Err() == nil {
			c.WriteLogTails(os.Stderr, 10)
		}
		r.fleet.lose(len(r.fleet.nodes))
		err = errors.Join(err, c.Close())
	}()
	return inOrder(func() error { return c.Start(ctx) }, r.findLeader, func() error { return measure(r) })
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) findLeader() (err error) {
	if r.leader, err = r.AwaitLeader(r.ctx); err == nil {
		r.api = r.leader.API()
	}
	return err
}

func volumeID(source string, i int) string { return fmt.Sprintf("%s[%d]", source, i) }

func volumeSpec(id string, plugin structs.PluginID) *api.VolumeSpec {
	spec := &api.VolumeSpec{ID: id, Name: id, PluginID: string(plugin), Secrets: map[string]string{"password": "not-a-real-password"}}
	for _, mode := range []structs.AccessMode{structs.SingleNodeWriter, structs.MultiNodeReader} {
		spec.RequestedCapabilities = append(spec.RequestedCapabilities, &api.CSIVolumeCapability{AccessMode: string(mode), AttachmentMode: string(structs.FileSystem)})
	}
	return spec
}

// register adds the volumes source[0] to source[count-1].
func (r *rig) register(source string, count int) error { return r.registerRange(source, 0, count) }

func (r *rig) registerRange(source string, from, to int) error {
	return inParallel(to-from, func(i int) error {
		// A starved machine can lose its leader. That is counted, and the request repeated.
		return cluster.Await(r.ctx, "a registration", func() error {
			_, err := r.api.RegisterVolume(r.ctx, volumeSpec(volumeID(source, from+i), instantPlugin))
			return err
		})
	})
}

// start runs a job whose allocations each have one of the source's volumes, and waits until all run.
func (r *rig) start(job, source string, count int, mode structs.AccessMode) error {
	group := &api.TaskGroup{
		Name: new("group"), Count: &count,
		Tasks: []*api.Task{{Name: "task", Driver: workload.DriverExec, Config: map[string]any{"command": "/bin/db"}}},
		Volumes: map[string]*api.VolumeRequest{"data": {
			Name: "data", Type: string(workload.VolumeCSI), Source: source, PerAlloc: true,
			AccessMode: string(mode), AttachmentMode: string(structs.FileSystem), ReadOnly: mode.ReaderOnly(),
		}},
	}
	if _, err := r.api.RegisterJob(r.ctx, api.JobRequest{Job: &api.Job{ID: &job, TaskGroups: []*api.TaskGroup{group}}}); err != nil {
		return err
	}
	return r.fleet.take(r.ctx, startsOf(job), count)
}

// cycle attaches and releases the source's first count volumes, all at once, with a job that is new.
func (r *rig) cycle(source string, count int) error {
	job := fmt.Sprint("cycle-", r.jobs.Add(1))
	if err := r.start(job, source, count, structs.SingleNodeWriter); err != nil {
		return err
	}
	if _, err := r.api.StopJob(r.ctx, job, true); err != nil {
		return err
	}
	return r.fleet.take(r.ctx, detachesOf(source), count)
}
