package state

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// costOf returns what a command reads, whether or not it is refused. It changes nothing.
func (f *fixture) costOf(cmd Command) Cost {
	fork := (&database{MemDB: f.snap().db.Snapshot()}).begin()
	fork.cost = &Cost{}
	_, _ = fork.apply(Entry{f.index + 1, time.Unix(int64(f.index), 0), cmd})
	return *fork.cost
}

func create(id string, source structs.ContentSource) *PutVolume {
	order := register("default", id)
	order.Order.Create, order.Order.Spec.Name, order.Order.Source = true, id, source
	return order
}

// crowd adds rows of every kind that has nothing to do with the commands below.
func (f *fixture) crowd(from, to int) {
	for i := from; i < to; i++ {
		id := fmt.Sprint("crowd-", i)
		f.do(register("default", id))
		f.do(create(id+"-new", structs.ContentSource{}))
		f.do(create(id+"-clone", structs.ContentSource{VolumeID: "default-" + id}))
		f.do(&CreateSnapshot{Volume: inDefault(id), Name: id})
		f.place(id, "b", structs.SingleNodeWriter, []string{id}, structs.AllocID(id))
		f.do(&PutClass{Class: structs.VolumeClass{Name: id, Settings: structs.VolumeSettings{Plugin: "elsewhere"}}})
		f.do(&PutJoinToken{Token: structs.JoinToken{SecretHash: id, ExpiresAt: time.Unix(1e6, 0)}})
		f.do(&RegisterNode{Node: structs.NodeID(id), Certified: true})
		f.do(&MarkNodeDown{Node: structs.NodeID(id)})
		f.do(&PurgeNode{Node: structs.NodeID(id)})
	}
}

func TestACommandReadsNoMoreAmongManyOtherRows(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	f.do(&RegisterNode{Node: "gone", Certified: true})
	f.do(&MarkNodeDown{Node: "gone"})
	pluginJob := func(namespace string, caller structs.Caller) *RegisterJob {
		task := &workload.Task{Plugin: &workload.PluginConfig{ID: "disks", Type: structs.PluginNode}}
		job := &workload.Job{Namespace: namespace, ID: "plugin", Groups: []*workload.Group{{Tasks: []*workload.Task{task}}}}
		return &RegisterJob{Job: job, Eval: &workload.Evaluation{ID: "plugin"}, Caller: caller}
	}
	f.do(pluginJob("default", structs.Caller{}))
	f.do(&StopJob{Job: structs.JobKey{Namespace: "default", ID: "plugin"}, Eval: &workload.Evaluation{ID: "stop"}})
	costs := func() map[string]Cost {
		controller := &structs.PluginInstance{Plugin: "disks", Role: structs.PluginController, Healthy: true, Controller: &structs.ControllerInfo{Attach: true}}
		all := map[string]Cost{}
		for name, cmd := range map[string]Command{
			"register":              register("default", "another"),
			"delete":                &DeleteVolume{Volume: inDefault("db")},
			"deregister":            &DeregisterVolume{Volume: inDefault("db")},
			"delete a snapshot":     &DeleteSnapshot{Namespace: "default", Plugin: "disks", ID: "foreign"},
			"a first controller":    &RegisterNode{Node: "c", Plugins: []*structs.PluginInstance{controller}},
			"hand a plugin over":    pluginJob("other", structs.Caller{}),
			"a join token":          &PutJoinToken{Token: structs.JoinToken{SecretHash: "new"}},
			"purge a node":          &PurgeNode{Node: "gone"},
			"delete a namespace":    &DeleteNamespace{Name: "other"},
			"who else has a plugin": script(func(tx *txn) error { must.False(t, tx.namedByOthers("disks", "default")); return nil }),
		} {
			all[name] = f.costOf(cmd)
		}
		return all
	}
	f.crowd(0, 2)
	few := costs()
	must.Positive(t, few["delete"].Rows)
	f.crowd(2, 100)
	must.Eq(t, few, costs())
	f.do(&DeleteVolume{Volume: inDefault("db")})
}

// write applies an entry that writes rows directly.
func (f *fixture) write(rows func(*txn)) {
	f.index++
	_, err := f.store.Apply(f.index, time.Unix(int64(f.index), 0), script(func(tx *txn) error { rows(tx); return nil }))
	must.NoError(f.t, err)
}

func TestDeletingARepositoryReadsOnlyItsOwnJobsAndBackups(t *testing.T) {
	f, vault := newFixture(t), structs.RepositoryKey{Namespace: "default", Name: "vault"}
	add := func(id, repository string, stopped bool) {
		f.write(func(tx *txn) {
			repositories.put(tx, &structs.Repository{Namespace: "default", Name: repository})
			jobs.put(tx, &workload.Job{Namespace: "default", ID: id, Stop: stopped, Groups: []*workload.Group{{Backup: &workload.BackupPolicy{Repository: repository}}}})
			backups.put(tx, &structs.Backup{Key: structs.BackupKey{Namespace: "default", ID: id}, Repository: repository, Phase: structs.BackupGood})
		})
	}
	remove := &DeleteRepository{Repository: vault}
	add("db", "vault", false)
	f.refused(remove, errs.Conflict, `job "db" names it`)
	add("db", "vault", true)
	few := f.costOf(remove)
	for i := range 20 {
		add(fmt.Sprint("crowd-", i), "vault-2", false)
	}
	must.Eq(t, few, f.costOf(remove))
	f.do(remove)
	must.Len(t, 20, slices.Collect(f.snap().Backups(Page{})))
	must.SliceEmpty(t, slices.Collect(f.snap().RepositoryBackups(vault)))

	stuck := &structs.Backup{Key: structs.BackupKey{Namespace: "other", ID: "stuck"}, Cleanup: &structs.Failure{}}
	f.write(func(tx *txn) { backups.put(tx, stuck) })
	must.Eq(t, []*structs.Backup{stuck}, slices.Collect(f.snap().UndeletedBackups()))
}

func TestFindingANodeDeadReadsNoNodeThatIsUp(t *testing.T) {
	f := newFixture(t)
	f.write(func(tx *txn) {
		nodes.put(tx, &structs.Node{ID: "dead", Status: structs.NodeDown, Witnesses: &structs.Witnesses{Voters: []structs.NodeID{"a"}, Revoked: true, Revocation: 1}})
	})
	record := &RecordTestimony{Node: "dead", Revocation: 1, Answers: []witness.Testimony{{Witness: "a", Outcome: witness.Silent}}, Unheard: 2}
	few := f.costOf(record)
	f.refused(record, errs.Stale, "decide nothing")

	// Nodes that came in the same transaction count, or the verdict would depend on which entries a server applies together.
	f.write(func(tx *txn) {
		for i := range 20 {
			nodes.put(tx, &structs.Node{ID: structs.NodeID(fmt.Sprint("up-", i)), Status: structs.NodeReady})
		}
		must.NotNil(t, record.Verdict(&tx.Snapshot, tx.now))
	})
	must.NotNil(t, record.Verdict(f.snap(), time.Unix(1, 0)))
	record.Unheard = 20
	must.Eq(t, few, f.costOf(record))
}
