package scheduler

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A round plans any number of jobs on one snapshot. Each plan allows for what
// the earlier ones take, but not for what they free, so the plans can be
// committed in any order and each can be refused alone.
type round struct {
	snap   *state.Snapshot
	now    time.Time
	source *rand.ChaCha8
	random *rand.Rand

	allNodes []*structs.Node
	loads    map[structs.NodeID]*load
	jobSizes map[*workload.Job]int
	// roomLeft is what each node's disk can still promise.
	roomLeft map[structs.NodeID]int64
	// claims stand for each volume's holders, waiters and planned users.
	claims map[structs.VolumeKey][]*structs.Claim
	// touched marks the volumes and source names that the round makes, binds or claims, and grown those that it expands.
	touched, grown map[structs.VolumeKey]bool
	// movePlanned is true once a drain has planned one.
	movePlanned bool
}

func newRound(snap *state.Snapshot, now time.Time, seed [32]byte) *round {
	source := rand.NewChaCha8(seed)
	return &round{
		snap: snap, now: now, source: source, random: rand.New(source),
		loads:    map[structs.NodeID]*load{},
		roomLeft: map[structs.NodeID]int64{},
		jobSizes: map[*workload.Job]int{},
		claims:   map[structs.VolumeKey][]*structs.Claim{},
		touched:  map[structs.VolumeKey]bool{},
		grown:    map[structs.VolumeKey]bool{},
	}
}

// Plan returns the next plan for a job, or nil if there is nothing to do now,
// and the time at which that may change by itself, or zero. The seed supplies
// new IDs, so no two calls may share one.
func Plan(snap *state.Snapshot, job structs.JobKey, now time.Time, seed [32]byte) (*state.Plan, time.Time) {
	out := newRound(snap, now, seed).planJob(job)
	return out.plan, out.wake
}

func (r *round) newID() string { return uuid.Must(uuid.NewRandomFromReader(r.source)).String() }

func (r *round) nodes() []*structs.Node {
	if r.allNodes == nil {
		r.allNodes = slices.Collect(r.snap.Nodes(state.Page{}))
	}
	return r.allNodes
}

// An outcome is what one pass over a job or a drain came to.
type outcome struct {
	// plan is nil if there is nothing to commit.
	plan *state.Plan
	// topics are the changes after which another pass may come to more.
	topics map[topic]bool
	// wake is zero unless time alone will make a difference.
	wake time.Time
}

func (o *outcome) await(t topic) {
	if o.topics == nil {
		o.topics = map[topic]bool{}
	}
	o.topics[t] = true
}

func (o *outcome) wakeAt(at time.Time) {
	if !at.IsZero() && (o.wake.IsZero() || at.Before(o.wake)) {
		o.wake = at
	}
}
