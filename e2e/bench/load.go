//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Each driver starts and stops one job after another, which takes a batch of volumes from each of its sets in turn.
	drivers, setsPerDriver, batch = 8, 8, 16
	// transitions counts a claim's changes of state in one cycle: taken, unpublishing, node-detached, controller-detached, freed.
	transitions = 5
	loadTime    = 30 * time.Second
)

func loadSource(set int) string { return fmt.Sprint("load-", set) }

func (r *rig) registerLoad() error {
	for set := range drivers * setsPerDriver {
		if err := r.register(loadSource(set), batch); err != nil {
			return err
		}
	}
	return nil
}

// load cycles volumes as fast as the cluster can, until done is true of the cycles so far.
func (r *rig) load(done func(cycles int) bool) (int, error) {
	var cycles atomic.Int64
	var g errgroup.Group
	for driver := range drivers {
		g.Go(func() error {
			for turn := 0; !done(int(cycles.Load())); turn++ {
				if err := r.cycle(loadSource(driver+turn%setsPerDriver*drivers), batch); err != nil {
					return err
				}
				cycles.Add(batch)
			}
			return nil
		})
	}
	err := g.Wait()
	return int(cycles.Load()), err
}

func (r *rig) sustain(size int) error {
	if err := r.registerLoad(); err != nil {
		return err
	}
	profiled := r.profileCPU(fmt.Sprint("load-", size), loadTime)
	before, err := r.cpuByRole()
	if err != nil {
		return err
	}
	began := time.Now()
	cycles, err := r.load(func(int) bool { return time.Since(began) > loadTime })
	rate := float64(cycles*transitions) / time.Since(began).Seconds()
	after, cpuErr := r.cpuByRole()
	if err := errors.Join(err, cpuErr, profiled()); err != nil {
		return err
	}
	r.results.set("claim transitions a second", rate)
	for _, role := range slices.Sorted(maps.Keys(after)) {
		r.results.set("CPU for a cycle, ms: "+role, ms(after[role]-before[role])/float64(cycles))
	}
	for _, writers := range []int{1, drivers * batch} {
		bare, err := bareCommitRate(r.ctx, r.Dir, writers)
		if err != nil {
			return err
		}
		r.results.set(fmt.Sprintf("bare Raft commits a second, %d at a time", writers), bare)
	}
	return nil
}
