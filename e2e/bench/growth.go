//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/pannier-io/pannier/structs"
)

const (
	pendingVolumes = 10000
	timedDeletions = 300
)

// growthMeasurements are those that need no more than a few nodes, and leave no work behind.
var growthMeasurements = []string{"cycle", "page", "dashboard", "load", "elections"}

// deletionMeasurement has a cluster of its own.
const deletionMeasurement = "deletion"

// compare makes the measurements whose figure is a ratio. Both sides come from one cluster, minutes apart at most.
func compare(ctx context.Context, o options) error {
	var growth, deletion table
	if o.largest > 0 {
		if err := withRig(ctx, o, &growth, func(r *rig) error { return r.measureGrowth(o.largest) }); err != nil {
			return err
		}
		growth.print(os.Stdout)
	}
	if !o.wants(deletionMeasurement) {
		return nil
	}
	defer deletion.print(os.Stdout)
	return withRig(ctx, o, &deletion, (*rig).measureDeletion)
}

// measureGrowth measures one cluster, with the same few nodes, at the smallest size and then at the largest.
func (r *rig) measureGrowth(largest int) error {
	if err := r.fleet.grow(r.ctx, fewNodes); err != nil {
		return err
	}
	wanted := slices.DeleteFunc(slices.Clone(measurements), func(m measurement) bool { return !slices.Contains(growthMeasurements, m.name) })
	had := 0
	for _, size := range []int{smallestSize, largest} {
		r.results.addColumn(fmt.Sprint(size, " volumes"))
		if err := inOrder(func() error { return r.fill(had, size) }, r.idle, func() error { return r.measure(wanted, size) }); err != nil {
			return err
		}
		had = size
	}
	r.results.addRatios()
	return nil
}

// measureDeletion times deletions with no other work, and then while a plugin that hangs has many volumes to create.
func (r *rig) measureDeletion() error {
	timeDeletions := func(column, source string) func() error {
		return func() error {
			r.results.addColumn(column)
			if err := r.register(source, timedDeletions); err != nil {
				return err
			}
			times, err := timeEach(timedDeletions, func(i int) error {
				_, err := r.api.DeleteVolume(r.ctx, volumeID(source, i), nil)
				return err
			})
			if err == nil {
				r.results.set("deletion of a volume, ms", ms(median(times)))
			}
			return err
		}
	}
	err := inOrder(
		func() error { return r.fleet.grow(r.ctx, fewNodes) },
		timeDeletions("none pending", "first"),
		func() error {
			return r.seed("pending", 0, 1+pendingVolumes, func(order *structs.VolumeOrder) { order.Create, order.Spec.Settings.Plugin = true, hungPlugin })
		},
		func() error {
			return r.fleet.take(r.ctx, heldCalls, structs.DefaultStorageSettings().Defaults.MaxConcurrentCalls)
		},
		timeDeletions(fmt.Sprint(pendingVolumes, " pending"), "second"),
	)
	if err == nil {
		r.results.addRatios()
	}
	return err
}
