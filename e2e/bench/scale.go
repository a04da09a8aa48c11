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

	"github.com/pannier-io/pannier/command/api"
	"github.com/pannier-io/pannier/structs"
)

const (
	smallestSize   = 1000
	volumesPerNode = 50
	maxNodes       = 2000
	// The sustained load is drivers jobs of batch volumes each, started and stopped over and over.
	drivers, batch = 8, 16
	// transitions counts a claim's changes of state in one cycle: taken, unpublishing, node-detached, controller-detached, freed.
	transitions = 5
	loadTime    = 10 * time.Second
	idleTime    = 5 * time.Second
	readers     = 1000
	pageSize    = 100
)

// A measurement is one part of the run at a size. Each needs only the volumes and nodes.
type measurement struct {
	name string
	run  func(r *rig, size int) error
}

// idleMeasurement is made before and after the volumes are added.
const idleMeasurement = "idle"

var measurements = []measurement{
	{"cycle", func(r *rig, _ int) error { return r.timeCycle("attach and release, ms") }},
	{"page", (*rig).timePage},
	{"load", (*rig).sustain},
	{"readers", func(r *rig, _ int) error { return r.addReaders() }},
	{"lost-nodes", func(r *rig, _ int) error { return r.loseNodes() }},
	{"hung-plugin", func(r *rig, _ int) error { return r.hangPlugin() }},
	{"elections", func(r *rig, _ int) error { return r.countElections() }},
	{"failover", func(r *rig, _ int) error { return r.failOver() }},
	{"restart", (*rig).restart},
}

func (r *rig) measureScale(size int) error {
	nodes := min(size/volumesPerNode, maxNodes)
	r.results.set("nodes", float64(nodes))
	if err := inOrder(func() error { return r.fleet.grow(r.ctx, nodes) }, func() error { return r.fill(size) }); err != nil {
		return err
	}
	for _, m := range measurements {
		if r.options.wants(m.name) {
			if err := m.run(r, size); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return nil
}

// fill registers the volumes, and compares the leader before and after.
func (r *rig) fill(size int) error {
	before, err := r.idle("idle leader's CPU with no volumes, %")
	if err != nil {
		return err
	}
	profiled, began := r.profileCPU(fmt.Sprint("register-", size), idleTime), time.Now()
	err = r.register("idle", size)
	r.results.set("registrations a second", float64(size)/time.Since(began).Seconds())
	if err := errors.Join(err, profiled(), r.findLeader()); err != nil {
		return err
	}
	after, err := r.idle("idle leader's CPU with them, %")
	if err != nil {
		return err
	}
	if r.options.wants(idleMeasurement) {
		r.results.set("heap of an idle volume, KB", (after.heap-before.heap)/float64(size)/1000)
	}
	return r.registerLoad()
}

func (r *rig) registerLoad() error {
	for driver := range drivers {
		if err := r.register(fmt.Sprint("load-", driver), batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) idle(row string) (reading, error) {
	if !r.options.wants(idleMeasurement) {
		return reading{}, nil
	}
	// This lets a Raft snapshot that the writes have made due go by.
	pause(r.ctx, 2*idleTime)
	live, err := r.readLive()
	if err != nil {
		return live, err
	}
	before, err := cpuOf(r.leader.AgentProc())
	if err != nil {
		return live, err
	}
	pause(r.ctx, idleTime)
	after, err := cpuOf(r.leader.AgentProc())
	r.results.set(row, 100*float64(after-before)/float64(idleTime))
	return live, err
}

// timeCycle runs a job on one volume and stops it, until the claim is freed.
func (r *rig) timeCycle(row string) error {
	times, err := timeEach(200, func(int) error {
		if err := r.cycle("idle", 1); err != nil {
			return err
		}
		for query := (api.Query{}); ; {
			v, meta, err := r.api.Volume(r.ctx, "idle[0]", query)
			if err != nil || len(v.Claims) == 0 {
				return err
			}
			query.WaitIndex = meta.Index
		}
	})
	if err == nil {
		r.results.set(row, ms(median(times)))
	}
	return err
}

func (r *rig) timePage(size int) error {
	times, err := timeEach(50, func(int) error {
		page, _, err := r.api.Volumes(r.ctx, api.VolumeFilter{}, api.Query{PerPage: pageSize, NextToken: fmt.Sprintf("default.idle[%d]", size/2)})
		if err == nil && len(page) != pageSize {
			err = fmt.Errorf("a page has %d volumes", len(page))
		}
		return err
	})
	if err == nil {
		r.results.set("a page of 100 volumes, ms", ms(median(times)))
	}
	return err
}

// load cycles volumes as fast as the cluster can, until done is true of the cycles so far.
func (r *rig) load(done func(cycles int) bool) (int, error) {
	var cycles atomic.Int64
	var g errgroup.Group
	for driver := range drivers {
		g.Go(func() error {
			for !done(int(cycles.Load())) {
				if err := r.cycle(fmt.Sprint("load-", driver), batch); err != nil {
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

// addReaders gives one volume a thousand, each a job of its own.
func (r *rig) addReaders() error {
	if err := r.register("shared", 1); err != nil {
		return err
	}
	times, err := timeEach(readers, func(i int) error { return r.start(fmt.Sprint("reader-", i), "shared", 1, structs.MultiNodeReader) })
	if err != nil {
		return err
	}
	r.results.set("start of readers 1 to 100, ms", ms(median(times[:100])))
	r.results.set("start of readers 901 to 1000, ms", ms(median(times[readers-100:])))
	return nil
}
