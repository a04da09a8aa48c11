package state

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// script is a command that a test writes out.
type script func(*txn) error

func (s script) apply(tx *txn) error { return s(tx) }

// model is the claims and jobs that a store should hold.
type model struct {
	t      *testing.T
	random *rand.Rand
	claims map[structs.ClaimKey]*structs.Claim
	jobs   map[structs.JobKey]*workload.Job
}

func (m *model) name(kinds int) string { return fmt.Sprint(m.random.IntN(kinds)) }

func (m *model) write(tx *txn) {
	claim := &structs.Claim{
		Volume: inDefault(m.name(12)), Alloc: structs.AllocID(m.name(12)), Node: structs.NodeID(m.name(2)),
		State: structs.ClaimWaiting + structs.ClaimState(m.random.IntN(4)), Ready: m.random.IntN(2) == 0,
	}
	if m.random.IntN(3) == 0 {
		claims.remove(tx, claim)
		delete(m.claims, claim.Key())
	} else {
		claims.put(tx, claim)
		m.claims[claim.Key()] = claim
	}
	if m.random.IntN(10) == 0 {
		task := &workload.Task{Plugin: &workload.PluginConfig{ID: structs.PluginID(m.name(2))}}
		job := &workload.Job{Namespace: "default", ID: m.name(5), Groups: []*workload.Group{{Tasks: []*workload.Task{task}}}}
		jobs.put(tx, job)
		m.jobs[job.Key()] = job
	}
}

// inOrder is what an index should list under the prefix.
func inOrder[T any](t *table[T], rows iter.Seq[*T], groupOf index[T], prefix key) []*T {
	placed := map[string]*T{}
	for row := range rows {
		if group := groupOf(row); group != nil && strings.HasPrefix(string(group), string(prefix)) {
			placed[string(group)+string(t.key(row))] = row
		}
	}
	var listed []*T
	for _, position := range slices.Sorted(maps.Keys(placed)) {
		listed = append(listed, placed[position])
	}
	return listed
}

func (m *model) check(s *Snapshot) {
	one := structs.ClaimKey{Volume: inDefault(m.name(12)), Alloc: structs.AllocID(m.name(12))}
	must.EqOp(m.t, m.claims[one], s.Claim(one))
	for _, prefix := range []key{{}, volumeKey(one.Volume), keyOf(m.name(2))} {
		must.True(m.t, slices.Equal(inOrder(claims, maps.Values(m.claims), claims.key, prefix), slices.Collect(claims.list(s, primary, prefix))))
		for name, index := range claims.indexes {
			want := inOrder(claims, maps.Values(m.claims), index, prefix)
			must.True(m.t, slices.Equal(want, slices.Collect(claims.list(s, name, prefix))), must.Sprint(name))
			must.EqOp(m.t, firstOf(slices.Values(want)), claims.first(s, name, prefix))
		}
	}
	plugin := structs.PluginID(m.name(2))
	byPlugin := func(j *workload.Job) key { return keyOf(string(j.Plugins()[0].ID)) }
	must.True(m.t, slices.Equal(inOrder(jobs, maps.Values(m.jobs), byPlugin, keyOf(string(plugin))), slices.Collect(s.PluginJobs(plugin))))
}

// command writes at random, enough at times to overflow a draft, and may then fail.
func (m *model) command() script {
	return func(tx *txn) error {
		m.check(&tx.Snapshot)
		before := model{m.t, m.random, maps.Clone(m.claims), maps.Clone(m.jobs)}
		for range m.random.IntN(maxDrafted) {
			m.write(tx)
		}
		want, listed := inOrder(claims, maps.Values(m.claims), claims.indexes["node"], key{}), []*structs.Claim(nil)
		for claim := range claims.list(&tx.Snapshot, "node", key{}) {
			if listed = append(listed, claim); m.random.IntN(3) == 0 {
				m.write(tx)
			}
		}
		must.True(m.t, slices.Equal(want, listed), must.Sprint("a list saw writes made after it began"))
		m.check(&tx.Snapshot)
		switch m.random.IntN(6) {
		case 0:
			*m = before
			return errors.New("refused")
		case 1:
			*m = before
			jobs.put(tx, &workload.Job{Groups: []*workload.Group{nil}}) // its index panics
			m.t.Error("a row that cannot be indexed was taken")
		}
		return nil
	}
}

func TestACommandReadsItsOwnWritesAndOlderSnapshotsDoNot(t *testing.T) {
	for seed := range uint64(5) {
		m := &model{t, rand.New(rand.NewPCG(seed, 0)), map[structs.ClaimKey]*structs.Claim{}, map[structs.JobKey]*workload.Job{}}
		store, index := NewStore(), uint64(0)
		for range 12 {
			entries := make([]Entry, 1+m.random.IntN(5))
			for i := range entries {
				index++
				entries[i] = Entry{Index: index, Command: m.command()}
			}
			older, then := store.Snapshot(), model{t, m.random, maps.Clone(m.claims), maps.Clone(m.jobs)}
			_, err := store.ApplyAll(entries)
			must.NoError(t, err)
			then.check(older)
			m.check(store.Snapshot())
			states := map[string]int{}
			for _, claim := range m.claims {
				states[claim.State.String()]++
			}
			must.Eq(t, states, store.Snapshot().Counts().Claims)
		}
	}
}
