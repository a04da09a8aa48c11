//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

const (
	smallestSize   = 1000
	volumesPerNode = 50
	maxNodes       = 2000
	idleTime       = 20 * time.Second
	// settleTime lets a Raft snapshot that the writes have made due go by.
	settleTime  = 20 * time.Second
	profileTime = 5 * time.Second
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
	{"dashboard", func(r *rig, _ int) error { return r.timeDashboard() }},
	{"load", (*rig).sustain},
	{"readers", func(r *rig, _ int) error { return r.addReaders() }},
	{"lost-nodes", func(r *rig, _ int) error { return r.loseNodes() }},
	{"hung-plugin", func(r *rig, _ int) error { return r.hangPlugin() }},
	{"elections", func(r *rig, _ int) error { return r.countElections() }},
	{"failover", func(r *rig, _ int) error { return r.failOver() }},
	{"restart", (*rig).restart},
}

func (r *rig) measureScale(size int) error {
	nodes := cmp.Or(r.options.nodes, min(size/volumesPerNode, maxNodes))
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
	profiled, began := r.profileCPU(fmt.Sprint("register-", size), profileTime), time.Now()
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
	return nil
}

func (r *rig) idle(row string) (reading, error) {
	if !r.options.wants(idleMeasurement) {
		return reading{}, nil
	}
	pause(r.ctx, settleTime)
	live, err := r.read(r.leader)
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

// timeDashboard reads what the dashboard does, each at its worst: a search or a filter that no volume passes.
func (r *rig) timeDashboard() error {
	for _, read := range []struct{ row, path string }{
		{"the dashboard's overview, ms", "overview?"},
		{"its search, ms", "overview/volumes?per_page=50&search=missing&"},
		{"its filter by state, ms", "overview/volumes?per_page=50&state=in-use&"},
	} {
		times, err := timeEach(20, func(int) error {
			_, err := r.get(r.leader, read.path+"namespace=*")
			return err
		})
		if err != nil {
			return err
		}
		r.results.set(read.row, ms(median(times)))
	}
	return nil
}

// addReaders gives one volume a thousand, each a job of its own. Its last hundred take
// turns with another volume's first hundred, so that both meet the same nodes and the same noise.
func (r *rig) addReaders() error {
	const timed = 100
	add := func(source string, i int) error {
		return r.start(fmt.Sprint(source, "-", i), source, 1, structs.MultiNodeReader)
	}
	if err := inOrder(
		func() error { return r.register("crowded", 1) },
		func() error { return r.register("fresh", 1) },
		func() error { return inParallel(readers-timed, func(i int) error { return add("crowded", i) }) },
	); err != nil {
		return err
	}
	times, err := timeEach(2*timed, func(i int) error { return add([]string{"fresh", "crowded"}[i%2], readers+i) })
	if err != nil {
		return err
	}
	var first, last []time.Duration
	for pair := range slices.Chunk(times, 2) {
		first, last = append(first, pair[0]), append(last, pair[1])
	}
	r.results.set("start of readers 1 to 100, ms", ms(median(first)))
	r.results.set("start of readers 901 to 1000, ms", ms(median(last)))
	return nil
}
