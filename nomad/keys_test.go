package nomad_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const password = "correct horse"

var shared = structs.Capability{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem}

func classWith(name, secret string) structs.VolumeClass {
	return structs.VolumeClass{Name: name, Settings: structs.VolumeSettings{Plugin: "nfs", Secrets: structs.Secrets{"password": secret}}}
}

func putClass(t *testing.T, s *nomad.Server, name, secret string) (changes []string) {
	t.Helper()
	result, err := s.Volumes.PutClass(t.Context(), classWith(name, secret))
	must.NoError(t, err)
	return result.Changes
}

func storedSecret(s *nomad.Server, class string) string {
	return s.Cluster().Snapshot().Class(class).Settings.Secrets["password"]
}

func mustOpen(t *testing.T, s *nomad.Server, class, want string) {
	t.Helper()
	must.NotEq(t, want, storedSecret(s, class))
	opened, err := keyring.Open(s.Keys, structs.Secrets{"": storedSecret(s, class)})
	must.NoError(t, err)
	must.Eq(t, want, opened[""])
}

// pluginNode is a bare node with the plugin "nfs". With a mux, it runs a controller too.
func pluginNode(t *testing.T, s *nomad.Server, mux *rpc.Mux) *bareNode {
	idle := idleNode("nfs")
	if mux != nil {
		idle.Plugins = append(idle.Plugins, &structs.PluginInstance{
			Plugin: "nfs", Role: structs.PluginController, Alloc: "its", Healthy: true,
			Controller: &structs.ControllerInfo{Snapshot: true, ListSnapshots: true},
		})
	}
	n := dialAs(t, s, wire.Identity{Node: idle.Node, Secret: "its secret"}, mux)
	_, err := wire.Register.Call(t.Context(), n.link, &wire.RegisterRequest{Identity: n.Identity, Info: idle.Info, Plugins: idle.Plugins})
	must.NoError(t, err)
	return n
}

func registerShare(t *testing.T, s *nomad.Server, secrets structs.Secrets) (changes []string) {
	t.Helper()
	result, err := s.Volumes.Register(t.Context(), structs.VolumeSpec{
		Namespace: structs.DefaultNamespace, ID: "share", Class: "gold", Capabilities: []structs.Capability{shared},
		Settings: structs.VolumeSettings{Secrets: secrets},
	}, structs.Caller{})
	must.NoError(t, err)
	return result.Changes
}

func shareUser(priority int) *workload.Job {
	job := plainJob("user", 1)
	job.Priority, job.Groups[0].Volumes = priority, []*workload.VolumeRequest{{
		Name: "data", Type: workload.VolumeCSI, Source: "share", Capability: shared,
		MountOptions: structs.MountOptions{Flags: structs.MountFlags{"pass=" + password}},
	}}
	return job
}

// plant gives a secret each to a class, a volume and a job, and waits until the job's claim is ready.
func plant(t *testing.T, s *nomad.Server) (*bareNode, structs.ClaimKey) {
	n := pluginNode(t, s, nil)
	putClass(t, s, "gold", password)
	registerShare(t, s, structs.Secrets{"token": password + " battery"})
	claim := structs.ClaimKey{Volume: structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: "share"}, Alloc: placeJob(t, s, shareUser(50)).ID}
	awaitReady(t, s, claim)
	return n, claim
}

func awaitReady(t *testing.T, s *nomad.Server, claim structs.ClaimKey) {
	t.Helper()
	nomadtest.Await(t, "the claim to be ready", func() bool { return s.Cluster().Snapshot().Claim(claim).Ready })
}

func mustBeOrderedWhole(t *testing.T, reply *wire.SyncReply, err error) {
	t.Helper()
	must.NoError(t, err)
	must.Len(t, 1, reply.Claims)
	order := reply.Claims[0]
	must.True(t, order.Claim.Ready)
	must.False(t, order.SecretsWithheld)
	must.MapEq(t, structs.Secrets{"password": password, "token": password + " battery"}, order.Secrets)
	must.Eq(t, structs.MountFlags{"pass=" + password}, order.MountOptions.Flags)
}

// mustBeUnchanged submits all that plant did once more, and looks at what the node is sent.
func mustBeUnchanged(t *testing.T, s *nomad.Server, n *bareNode, claim structs.ClaimKey) {
	t.Helper()
	must.SliceEmpty(t, putClass(t, s, "gold", password))
	must.SliceEmpty(t, registerShare(t, s, structs.Secrets{"token": password + " battery"}))
	_, err := s.Jobs.Register(t.Context(), shareUser(50), jobs.RegisterOptions{})
	must.NoError(t, err)
	snap := s.Cluster().Snapshot()
	job := snap.Job(shareUser(50).Key())
	must.Zero(t, job.Version)
	must.False(t, job.NeedsRestart(snap.Alloc(claim.Alloc).Job, "main"))
	for _, value := range snap.SecretValues() {
		key, _ := structs.ParseSealed(value)
		must.Eq(t, snap.Sealing().Active, key)
	}
	reply, err := n.sync(t.Context(), "")
	mustBeOrderedWhole(t, reply, err)
}

func TestRotationChangesNothingButTheKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := nomadtest.Server(t, inDir(dir))
	n, claim := plant(t, s)
	mustBeUnchanged(t, s, n, claim)
	old, err := s.SaveBackup(t.Context())
	must.NoError(t, err)

	must.NoError(t, s.Keys.Rotate(t.Context()))
	mustBeUnchanged(t, s, n, claim)
	fresh, err := s.SaveBackup(t.Context())
	must.NoError(t, err)
	must.Eq(t, []structs.KeyID{s.Cluster().Snapshot().Sealing().Active}, fresh.Info.NeedsKeys)
	must.NotEq(t, old.Info.NeedsKeys, fresh.Info.NeedsKeys)

	// The old key opens an old backup, which does not take the rotation back.
	must.NoError(t, s.RestoreBackup(t.Context(), bytes.NewReader(old.Data)))
	must.Eq(t, fresh.Info.NeedsKeys[0], s.Cluster().Snapshot().Sealing().Active)
	n = pluginNode(t, s, nil)
	awaitReady(t, s, claim)
	mustBeUnchanged(t, s, n, claim)
	must.NoError(t, s.Shutdown())
	must.False(t, holds(t, dir, password))
}

func TestSecretsGivenDuringRotationsEndUnderTheLastKey(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	rotated := make(chan struct{})
	go func() {
		defer close(rotated)
		for range 40 {
			test.NoError(t, s.Keys.Rotate(t.Context()))
		}
	}()
	for i := range 200 {
		name := fmt.Sprint("class", i)
		putClass(t, s, name, name)
		must.SliceEmpty(t, putClass(t, s, name, name))
	}
	<-rotated
}

func TestSealingLeavesTheLimitsAsTheyAre(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	class := classWith("large", strings.Repeat("x", structs.MaxMapSize-len("password")))
	class.Settings.MountOptions.Flags = slices.Repeat(structs.MountFlags{"flag"}, structs.MaxMapSize/4)
	commitAll(t, s, &state.PutClass{Class: class})
	class.Settings.Secrets["password"] += "x"
	_, err := s.Cluster().Commit(t.Context(), &state.PutClass{Class: class})
	mustFailWith(t, errs.Invalid, err)
}

func TestAValueThatLooksSealedIsNotOpened(t *testing.T) {
	t.Parallel()
	s, mux, received := nomadtest.Server(t), &rpc.Mux{}, make(chan string, 8)
	wire.Controller.Handle(mux, func(_ context.Context, call *structs.ControllerCall) (*structs.ControllerResult, error) {
		received <- call.Secrets["password"]
		return &structs.ControllerResult{}, nil
	})
	pluginNode(t, s, mux)
	putClass(t, s, "theirs", password)
	copied := storedSecret(s, "theirs")

	putClass(t, s, "mine", copied)
	mustOpen(t, s, "mine", copied)
	given := structs.Secrets{"password": copied}
	_, _, err := s.Volumes.ListSnapshots(t.Context(), "nfs", structs.ListRequest{}, given)
	must.NoError(t, err)
	must.Eq(t, copied, <-received)

	_, err = s.Volumes.DeleteSnapshot(t.Context(), state.DeleteSnapshot{
		Namespace: structs.DefaultNamespace, Plugin: "nfs", ID: "unknown", Secrets: given, Caller: structs.Caller{Tenant: true, Adopts: true},
	})
	must.NoError(t, err)
	must.Eq(t, []string{copied, copied}, []string{<-received, <-received}, must.Sprint("the look at its source, and the deletion"))
}

func TestRestoreWithoutTheKeysWaitsForThem(t *testing.T) {
	t.Parallel()
	source := nomadtest.Server(t)
	_, claim := plant(t, source)
	backup, err := source.SaveBackup(t.Context())
	must.NoError(t, err)
	keys, err := source.Keys.Export(t.Context())
	must.NoError(t, err)

	s := nomadtest.Server(t)
	must.NoError(t, s.RestoreBackup(t.Context(), bytes.NewReader(backup.Data)))
	needed := backup.Info.NeedsKeys
	must.Eq(t, []structs.LostSecrets{
		{Holder: structs.HolderClass, ID: "gold", Names: []string{"password"}, Keys: needed},
		{Holder: structs.HolderVolume, Namespace: "default", ID: "share", Names: []string{"token"}, Keys: needed},
		{Holder: structs.HolderJob, Namespace: "default", ID: "user", MountFlags: true, Keys: needed},
	}, s.Cluster().Snapshot().LostSecrets())
	n := pluginNode(t, s, nil)
	awaitReady(t, s, claim)
	reply, err := n.sync(t.Context(), "")
	must.NoError(t, err)
	must.False(t, reply.Claims[0].Claim.Ready)
	must.True(t, reply.Claims[0].SecretsWithheld)
	must.MapEmpty(t, reply.Claims[0].Secrets)
	must.StrContains(t, s.Volumes.Explain(s.Cluster().Snapshot(), claim.Volume).Summary, string(needed[0]))

	damaged := keys[0]
	damaged.Secret = bytes.Repeat([]byte{1}, len(damaged.Secret))
	_, err = s.Keys.Import(t.Context(), []keyring.Key{damaged})
	mustFailWith(t, errs.Invalid, err)

	imported := make(chan error, 1)
	go func() {
		_, err := s.Keys.Import(t.Context(), keys)
		imported <- err
	}()
	reply, err = n.sync(t.Context(), reply.Cursor)
	mustBeOrderedWhole(t, reply, err)
	must.NoError(t, <-imported)
	must.SliceEmpty(t, s.Cluster().Snapshot().LostSecrets())
	must.Eq(t, keys[0].ID, s.Cluster().Snapshot().Sealing().Active, must.Sprint("the export has to stay good"))
	mustBeUnchanged(t, s, n, claim)
}

func TestTheKeyFileAloneRestoresABackup(t *testing.T) {
	t.Parallel()
	key := withKey(t, "a")
	source := nomadtest.Server(t, key)
	putClass(t, source, "gold", password)
	must.NoError(t, source.Keys.Rotate(t.Context()))
	backup, err := source.SaveBackup(t.Context())
	must.NoError(t, err)
	must.SliceEmpty(t, backup.Info.NeedsKeys)
	must.False(t, bytes.Contains(backup.Info.SealedKeys, []byte("Secret")))

	s := nomadtest.Server(t, key)
	must.NoError(t, s.RestoreBackup(t.Context(), bytes.NewReader(backup.Data)))
	must.SliceEmpty(t, s.Cluster().Snapshot().LostSecrets())
	mustOpen(t, s, "gold", password)
}

// blockKeys keeps a server from storing a key, until the function that it returns is called.
func blockKeys(t *testing.T, dir string) (unblock func()) {
	draft := filepath.Join(dir, "keys.json.tmp")
	must.NoError(t, os.MkdirAll(draft, 0o700))
	return func() { must.NoError(t, os.Remove(draft)) }
}

func TestAKeyIsUsedOnlyOnceAQuorumHasIt(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t, unhurried)
	first := nomadtest.Leader(t, servers...)
	holder, other := without(servers, first)[0], without(servers, first)[1]
	unblockHolder, unblockOther := blockKeys(t, dirs[holder]), blockKeys(t, dirs[other])
	nomadtest.Await(t, "the format", func() bool { return first.Cluster().Snapshot().Format() == state.Format })
	_, err := first.Volumes.PutClass(t.Context(), classWith("gold", password))
	must.ErrorContains(t, err, "only 1 of 3")
	must.Nil(t, first.Cluster().Snapshot().Class("gold"))

	unblockHolder()
	putClass(t, first, "gold", password)
	mark(t, first, "after")
	awaitMark(t, "after", servers...)
	must.NoError(t, first.Crash())
	unblockOther()
	// Whichever of the two leads next, both come to hold the key.
	nomadtest.Await(t, "the key to spread", func() bool { return other.Keys.Sum() == holder.Keys.Sum() })
	mustOpen(t, other, "gold", password)
	must.SliceEmpty(t, putClass(t, nomadtest.Leader(t, holder, other), "gold", password))
}

func TestAServerVotesOnlyOnceItHasTheKeys(t *testing.T) {
	t.Parallel()
	first := nomadtest.Server(t)
	putClass(t, first, "gold", password)
	dir := t.TempDir()
	unblock := blockKeys(t, dir)
	slow := nomadtest.Launch(t, joining(first), inDir(dir))
	nomadtest.Await(t, "the first joiner to catch up", slow.CaughtUp)
	quick := nomadtest.Launch(t, joining(first))
	votes := func(s *nomad.Server) bool {
		peers, _ := first.Members.Peers()
		return slices.ContainsFunc(peers, func(p membership.Peer) bool { return p.Voter && p.Address == s.Addr() })
	}
	nomadtest.Await(t, "the later joiner's vote", func() bool { return votes(quick) })
	must.False(t, votes(slow))

	unblock()
	awaitVoters(t, first, slow, quick)
	mark(t, first, "grown")
	awaitMark(t, "grown", slow, quick)
	must.NoError(t, first.Crash())
	mustOpen(t, slow, "gold", password)
	mustOpen(t, quick, "gold", password)
}

func TestALoneServerThatLostItsKeysGoesOn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := nomadtest.Server(t, inDir(dir))
	putClass(t, s, "gold", password)
	keys, err := s.Keys.Export(t.Context())
	must.NoError(t, err)
	must.NoError(t, s.Shutdown())
	must.NoError(t, os.Truncate(filepath.Join(dir, "keys.json"), 10))
	mustNotStart(t, "keys.json is damaged", inDir(dir))
	must.NoError(t, os.Remove(filepath.Join(dir, "keys.json")))

	s = nomadtest.Server(t, inDir(dir))
	putClass(t, s, "silver", password)
	must.Len(t, 1, s.Cluster().Snapshot().LostSecrets())
	_, err = s.Keys.Import(t.Context(), keys)
	must.NoError(t, err)
	must.Eq(t, storedSecret(s, "silver"), storedSecret(s, "gold"))
}

// mayHold is holds for a folder whose files come and go.
func mayHold(dir, text string) bool {
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, path)
		if bytes.Contains(content, []byte(text)) {
			return fs.ErrExist
		}
		return err
	}) != nil
}

func TestOldSecretsAreSealedAndLeaveEveryDisk(t *testing.T) {
	t.Parallel()
	all, dirs := durableCluster(t, func(c *nomad.Config) { c.ElectionTimeout = time.Second })
	servers, silent := backToFormat1(t, all)
	s := nomadtest.Leader(t, servers...)
	putClass(t, s, "gone", password+" staple")
	commitAll(t, s, &state.DeleteClass{Name: "gone"})
	must.NoError(t, s.Compact())
	n, claim := plant(t, s)
	must.Eq(t, password, storedSecret(s, "gold"))
	must.True(t, holds(t, dirs[s], password))
	_, err := s.Volumes.PutClass(t.Context(), classWith("odd", structs.SealedValue("0123456789abcdef", make([]byte, 50))))
	mustFailWith(t, errs.Invalid, err)
	must.ErrorContains(t, s.Keys.Rotate(t.Context()), silent.Addr())
	old, err := s.SaveBackup(t.Context())
	must.NoError(t, err)

	must.NoError(t, s.Members.RemovePeer(silent.Addr()))
	for _, each := range servers {
		nomadtest.Await(t, "the clear text to go", func() bool { return !mayHold(dirs[each], password) })
	}
	mustBeUnchanged(t, s, n, claim)
	for _, each := range servers {
		must.NoError(t, each.Crash())
		must.False(t, holds(t, dirs[each], password))
	}

	dir := t.TempDir()
	fresh := nomadtest.Server(t, inDir(dir))
	must.NoError(t, fresh.RestoreBackup(t.Context(), bytes.NewReader(old.Data)))
	mustOpen(t, fresh, "gold", password)
	must.NoError(t, fresh.Shutdown())
	must.False(t, holds(t, dir, password))
}
