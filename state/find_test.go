package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Some of these start with others, or sort next to them.
var (
	someNamespaces = []string{"a", "a-b", "ab", "b"}
	someIDs        = []string{"D", "d", "db", "db.1", "db[0]", "db1", "dc", "web", "été"}
	somePrefixes   = []string{"", "", "", "d", "db", "e", "é", "z"}
)

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

// seldom returns the zero value two times in three.
func seldom[T any](d dice, values ...T) (value T) {
	if d.IntN(3) == 0 {
		value = oneOf(d, values...)
	}
	return value
}

func (d dice) page() Page {
	hidden, dropped := oneOf(d, someNamespaces...), oneOf(d, someIDs...)
	p := Page{
		Namespace: seldom(d, append(someNamespaces, "none")...), Visible: seldom(d, func(namespace string) bool { return namespace != hidden }),
		Prefix: oneOf(d, somePrefixes...), Keep: seldom(d, func(id string) bool { return id != dropped }), Reverse: d.IntN(2) == 0,
	}
	if d.IntN(3) == 0 {
		p.FromNamespace, p.FromID = oneOf(d, append(someNamespaces, "aa")...), oneOf(d, append(someIDs, "da")...)
	}
	return p
}

// has is what a page means. order is how the row compares with the page's first.
func (p Page) has(namespace, id string, order int) bool {
	return cmp.Or(p.Namespace, namespace) == namespace && p.sees(namespace) && strings.HasPrefix(id, p.Prefix) && (p.Keep == nil || p.Keep(id)) &&
		(p.FromID == "" || order == 0 || order < 0 == p.Reverse)
}

// mustFind checks a list against a walk of all rows, and that it reads none but its own unless the query has to.
func mustFind[T any](t *testing.T, s *Snapshot, all iter.Seq[*T], wanted func(*T) bool, p Page, find func(*Snapshot) iter.Seq[*T], query any) (rows int) {
	t.Helper()
	want, watch := slices.Collect(filter(all, wanted)), s.Watch()
	if p.Reverse {
		slices.Reverse(want)
	}
	must.True(t, slices.Equal(want, slices.Collect(find(watch.Snapshot))), must.Sprintf("%+v %+v", query, p))
	ofAllocs, _ := query.(AllocQuery)
	if ofNodes, _ := query.(NodeQuery); ofAllocs.CreatedSince == 0 && ofNodes.Text == "" {
		must.Eq(t, len(want), watch.Cost().Rows, must.Sprintf("%+v %+v", query, p))
	}
	return len(want)
}

func stateOf(t *testing.T, write func(*txn)) *Snapshot {
	store := NewStore()
	_, err := store.Apply(1, time.Unix(1, 0), script(func(tx *txn) error { write(tx); return nil }))
	must.NoError(t, err)
	return store.Snapshot()
}

func containsFolded(text string, fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), strings.ToLower(text)) })
}

func (d dice) putVolume(tx *txn, k structs.VolumeKey) {
	volumes.put(tx, &structs.Volume{
		Spec: structs.VolumeSpec{Namespace: k.Namespace, ID: k.ID, Name: oneOf(d, k.ID, "", "Orders")}, ExternalID: oneOf(d, k.ID, "vol-AB"),
		Plugin: oneOf[structs.PluginID](d, "p", "p2"), Creation: seldom(d, &structs.Creation{}), Deletion: seldom(d, nil, &structs.Deletion{}),
	})
	histories.put(tx, &structs.History{Volume: k, UnusedSince: oneOf(d, time.Time{}, time.Unix(10, 0), time.Unix(10, 5), time.Unix(300, 0))})
	for i := range d.IntN(3) {
		state := oneOf(d, structs.ClaimTaken, structs.ClaimTaken, structs.ClaimUnpublishing)
		claims.put(tx, &structs.Claim{Volume: k, Alloc: structs.AllocID(fmt.Sprint(i)), Node: oneOf[structs.NodeID](d, "n", "n2"), State: state, Ready: true})
	}
	if node := seldom[structs.NodeID](d, "n", "n2"); node != "" {
		attachments.put(tx, &structs.Attachment{Volume: k, Node: node, Need: oneOf(d, structs.NeedClaim, structs.NeedNone)})
	}
}

func TestAListOfVolumesReadsJustItsRows(t *testing.T) {
	found := 0
	for seed := range uint64(4) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		s := stateOf(t, func(tx *txn) {
			for range 60 {
				d.putVolume(tx, structs.VolumeKey{Namespace: oneOf(d, someNamespaces...), ID: oneOf(d, someIDs...)})
			}
		})
		unfinished := s.Changing()
		for range 1500 {
			p, q := d.page(), VolumeQuery{
				Plugin: seldom[structs.PluginID](d, "p", "p2", "none"), Node: seldom[structs.NodeID](d, "n", "n2"), Use: seldom(d, Claimed, Unclaimed),
				Phase: seldom(d, structs.VolumeReady, structs.VolumeCreating, structs.VolumeTerminating), Unfinished: seldom(d, true),
				UnusedSince: seldom(d, time.Time{}, time.Unix(10, 0), time.Unix(299, 0)), Text: seldom(d, "d", "B", "a", "ORD", "-ab", "ÉT"),
			}
			wanted := func(v *structs.Volume) bool {
				k, h := v.Key(), s.History(v.Key())
				return p.has(k.Namespace, k.ID, k.Compare(structs.VolumeKey{Namespace: p.FromNamespace, ID: p.FromID})) &&
					cmp.Or(q.Plugin, v.Plugin) == v.Plugin && cmp.Or(q.Phase, v.Phase()) == v.Phase() && (q.Use == "" || h.Claimed() == (q.Use == Claimed)) &&
					(q.Node == "" || s.Attachment(k, q.Node) != nil || firstOf(s.ClaimsAt(k, q.Node)) != nil) &&
					(q.UnusedSince.IsZero() || !h.Claimed() && !h.UnusedSince.After(q.UnusedSince)) &&
					(!q.Unfinished || slices.Contains(unfinished, k)) && containsFolded(q.Text, k.ID, v.Spec.Name, v.ExternalID)
			}
			found += mustFind(t, s, volumes.all(s), wanted, p, func(s *Snapshot) iter.Seq[*structs.Volume] { return s.FindVolumes(q, p) }, q)
		}
	}
	must.Greater(t, 3000, found)
}

func TestTheSetsOfKeysFollowTheirTransaction(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	found := func(s *Snapshot) []string {
		return append(ids(s.FindVolumes(VolumeQuery{Plugin: "disks"}, Page{})), ids(s.VolumesByExternalID("disks", "default-new"))...)
	}
	older, with := f.snap(), []string{"default/db", "default/new", "default/new"}
	must.NoError(t, f.store.Try(time.Unix(1, 0), register("default", "new")))
	_, err := f.store.Apply(f.index, time.Unix(1, 0), script(func(tx *txn) error {
		must.NoError(t, register("default", "new").apply(tx))
		must.Eq(t, with, found(&tx.Snapshot))
		return errors.New("refused")
	}))
	must.Error(t, err)
	must.Eq(t, with[:1], found(f.snap()))

	f.do(register("default", "new"))
	must.Eq(t, with, found(f.snap()))
	newer := f.snap()
	f.do(&DeregisterVolume{Volume: inDefault("db")})
	must.Eq(t, with[:1], found(older))
	must.Eq(t, with, found(newer))
	must.NoError(t, f.store.Restore(bytes.NewReader(f.bytes())))
	must.Eq(t, with[1:], found(f.snap()))
	f.do(&DeregisterVolume{Volume: inDefault("new")})
	must.False(t, f.snap().hasVolumes("disks"))
	must.Nil(t, firstOf(volumeRows.all(f.snap())))
}

func TestListsOfAllocationsEvaluationsAndNodesReadJustTheirRows(t *testing.T) {
	var foundAllocs, foundEvals, foundNodes int
	for seed := range uint64(10) {
		d := dice{rand.New(rand.NewPCG(seed, 1))}
		namespace, job := func() string { return oneOf(d, someNamespaces[:2]...) }, func() string { return oneOf(d, "j", "j2") }
		s := stateOf(t, func(tx *txn) {
			for _, id := range someIDs {
				allocs.rewrite(&tx.Snapshot, &workload.Allocation{
					ID: structs.AllocID(id), Namespace: namespace(), JobID: job(), Node: oneOf[structs.NodeID](d, "n", "n2"), Eval: oneOf[structs.EvalID](d, "e", "e2"),
					Status: oneOf(d, workload.AllocRunning, workload.AllocFailed), Next: seldom[structs.AllocID](d, "next"), CreateIndex: oneOf[uint64](d, 1, 256),
				})
				evals.put(tx, &workload.Evaluation{ID: structs.EvalID(id), Namespace: namespace(), JobID: job(), Status: oneOf(d, workload.EvalPending, workload.EvalComplete)})
				info := structs.NodeInfo{Name: oneOf(d, someIDs...), Address: oneOf(d, "192.0.2.1", "FE80::1")}
				nodes.put(tx, &structs.Node{ID: structs.NodeID(id), Info: info, Status: oneOf(d, structs.NodeReady, structs.NodeDown)})
				instances.put(tx, &structs.PluginInstance{Plugin: "p", Role: oneOf(d, structs.PluginNode, structs.PluginController), Node: structs.NodeID(id)})
			}
		})
		for range 300 {
			p := d.page()
			qa := AllocQuery{Eval: seldom[structs.EvalID](d, "e"), Node: seldom[structs.NodeID](d, "n")}
			if d.IntN(2) == 0 {
				qa.Job, qa.CreatedSince = structs.JobKey{Namespace: namespace(), ID: job()}, oneOf[uint64](d, 0, 2, 256)
			}
			foundAllocs += mustFind(t, s, allocs.all(s), func(a *workload.Allocation) bool {
				return p.has(a.Namespace, string(a.ID), cmp.Compare(string(a.ID), p.FromID)) && cmp.Or(qa.Job, a.JobKey()) == a.JobKey() &&
					a.CreateIndex >= qa.CreatedSince && cmp.Or(qa.Eval, a.Eval) == a.Eval && cmp.Or(qa.Node, a.Node) == a.Node
			}, p, func(s *Snapshot) iter.Seq[*workload.Allocation] { return s.FindAllocs(qa, p) }, qa)

			qe := EvalQuery{JobID: seldom(d, "j"), Status: seldom(d, workload.EvalPending)}
			foundEvals += mustFind(t, s, evals.all(s), func(e *workload.Evaluation) bool {
				return p.has(e.Namespace, string(e.ID), cmp.Compare(string(e.ID), p.FromID)) && cmp.Or(qe.JobID, e.JobID) == e.JobID && cmp.Or(qe.Status, e.Status) == e.Status
			}, p, func(s *Snapshot) iter.Seq[*workload.Evaluation] { return s.FindEvals(qe, p) }, qe)

			qn := NodeQuery{
				Status: seldom(d, structs.NodeDown), Plugin: seldom[structs.PluginID](d, "p"), Text: seldom(d, "fe8", "DB", "d"),
				FromName: oneOf(d, someIDs...), FromID: structs.NodeID(p.FromID),
			}
			byName := Page{Prefix: p.Prefix, FromID: p.FromID, Reverse: p.Reverse}
			foundNodes += mustFind(t, s, nodes.list(s, "name", key{}), func(n *structs.Node) bool {
				return byName.has("", n.Info.Name, cmp.Or(cmp.Compare(n.Info.Name, qn.FromName), cmp.Compare(n.ID, qn.FromID))) && cmp.Or(qn.Status, n.Status) == n.Status &&
					(qn.Plugin == "" || s.Instance(qn.Plugin, structs.PluginNode, n.ID) != nil) && containsFolded(qn.Text, string(n.ID), n.Info.Name, n.Info.Address)
			}, p, func(s *Snapshot) iter.Seq[*structs.Node] { return s.FindNodes(qn, p) }, qn)
		}
	}
	must.Greater(t, 1000, min(foundAllocs, foundEvals, foundNodes))
}
