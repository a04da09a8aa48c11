//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

const (
	// timeout allows for a peer that makes one slow call at a time.
	timeout = 2 * time.Minute
	// lookInterval delays no figure: those come from the writers' own journals.
	lookInterval = 100 * time.Millisecond
)

func (r *rig) create(ctx context.Context, volume string) error {
	spec := harness.Spec(volume)
	spec.Namespace = "default"
	_, err := r.api.CreateVolume(ctx, spec)
	return err
}

func (r *rig) submit(ctx context.Context, job harness.Job) error {
	job.Name, job.Datacenters, job.Task.Resources.CPU = job.ID, []string{"*"}, new(20)
	if job.Group.Update != nil {
		job.Group.Update.MaxParallel, job.Group.Update.HealthCheck = new(1), new("task_states")
		job.Group.Migrate.MaxParallel, job.Group.Migrate.HealthCheck = new(1), new("task_states")
	}
	_, err := r.api.RegisterJob(ctx, api.JobRequest{Job: job.Job})
	return err
}

// startWriters gives each new volume a job of the same name on a, which is free to move to b.
func (r *rig) startWriters(ctx context.Context, volumes []string) error {
	if _, err := r.api.SetNodeEligible(ctx, r.b.nodeID, false); err != nil {
		return err
	}
	err := each(volumes, func(volume string) error {
		job := harness.Writer(volume, volume)
		job.Group.Constraints = []*api.Constraint{{LTarget: "${node.unique.name}", Operand: "!=", RTarget: "c"}}
		if err := r.create(ctx, volume); err != nil {
			return err
		}
		return r.submit(ctx, job)
	})
	if err == nil {
		err = each(volumes, func(volume string) error { return r.awaitWriter(volume, r.a, time.Time{}) })
	}
	if err == nil {
		_, err = r.api.SetNodeEligible(ctx, r.b.nodeID, true)
	}
	return err
}

func (r *rig) awaitWriter(volume string, h *host, after time.Time) error {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(lookInterval) {
		for _, period := range r.provider.WritePeriods(volume) {
			if period.Node == h.name && period.First.After(after) {
				return nil
			}
		}
	}
	return fmt.Errorf("no writer of %s started on %s within %v", volume, h.name, timeout)
}

// A move is one writer's: how long it took from the order, and how long nobody wrote.
type move struct{ took, downtime time.Duration }

// drain moves every writer from one host to the other, and leaves the plugin running.
func (r *rig) drain(ctx context.Context, from, to *host, volumes []string) (moves []move, err error) {
	began := time.Now()
	spec := &api.DrainSpec{Deadline: time.Hour, IgnoreSystemJobs: true}
	if _, err := r.api.DrainNode(ctx, from.nodeID, api.DrainRequest{DrainSpec: spec}); err != nil {
		return nil, err
	}
	if err := each(volumes, func(volume string) error { return r.awaitWriter(volume, to, began) }); err != nil {
		return nil, err
	}
	for _, volume := range volumes {
		periods := r.provider.WritePeriods(volume)
		previous, next := periods[len(periods)-2], periods[len(periods)-1]
		moves = append(moves, move{next.First.Sub(began), next.First.Sub(previous.Last)})
	}
	return moves, nil
}

// stopWriters waits for the volumes to be released, so that a leak fails the run.
func (r *rig) stopWriters(ctx context.Context, volumes []string) error {
	r.provider.HealAll()
	return each(volumes, func(volume string) error {
		if _, err := r.api.StopJob(ctx, volume, false); err != nil {
			return err
		}
		return cluster.Await(ctx, "the release of "+volume, func() error {
			if !r.provider.Disk(volume).Idle() {
				return errors.New("the provider has it in use")
			}
			return nil
		})
	})
}
