package state

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// withRepository is withClassVolume, with the repository "offsite", and a node that runs copiers and the controllers of two plugins.
func withRepository(t *testing.T) *fixture {
	f := newFixture(t)
	node := &RegisterNode{Node: "a", Info: structs.NodeInfo{
		Name: "a", Features: []structs.Feature{structs.FeatureCopier}, Attributes: map[string]string{structs.ResticAttribute: "0.14.0"},
		Drivers: map[string]structs.DriverInfo{workload.DriverCopier: {Healthy: true}},
	}}
	for _, id := range []structs.PluginID{"disks", "second"} {
		node.Plugins = append(node.Plugins,
			&structs.PluginInstance{Plugin: id, Role: structs.PluginNode, Healthy: true, NodeInfo: &structs.NodePluginInfo{ExternalNodeID: "a"}},
			&structs.PluginInstance{Plugin: id, Role: structs.PluginController, Healthy: true, Controller: &structs.ControllerInfo{CreateDelete: true, Snapshot: true, Modify: true}})
	}
	f.do(node)
	f.do(&PutRepository{Repository: structs.Repository{
		Namespace: "default", Name: "offsite", URL: "s3:http://127.0.0.1/bucket", Password: structs.Secrets{structs.PasswordKey: "password"},
	}})
	return withClassVolume(f)
}

// restoreOf restores what a backup of "db" would hold, under the name.
func (f *fixture) restoreOf(name string, change func(*StartRestore, *structs.ManifestVolume)) *StartRestore {
	v := f.snap().Volume(inDefault("db")).ForManifest(structs.FileSystem, structs.MountOptions{})
	v.ID = name
	cmd := &StartRestore{
		Key: structs.ReplacementKey{Namespace: "default", ID: "12345678"}, Kind: structs.ReplaceRestore, Backup: "backup", Repository: "offsite",
		Sources: []RestoreSource{{Volume: v}}, Caller: tenant,
	}
	if change != nil {
		change(cmd, &cmd.Sources[0].Volume)
	}
	return cmd
}

func TestARestoreRefusesWhatItsCallerOrItsManifestMayNotAskFor(t *testing.T) {
	type change = func(*StartRestore, *structs.ManifestVolume)
	snapshotOf := func(namespace string) change {
		return func(c *StartRestore, _ *structs.ManifestVolume) {
			c.Repository, c.Sources[0].Snapshot = "", structs.SnapshotKey{Plugin: "disks", Name: namespace}
		}
	}
	for name, c := range map[string]struct {
		volume string
		change change
		class  errs.Class
		words  string
	}{
		"parameters, even for an operator": {"new", func(c *StartRestore, v *structs.ManifestVolume) {
			c.Caller, v.Parameters = operator, map[string]string{"endpoint": "elsewhere"}
		}, errs.Denied, `credentials of class "fast"`},
		"a file system":             {"new", func(_ *StartRestore, v *structs.ManifestVolume) { v.FSType = "cifs" }, errs.Denied, `credentials of class "fast"`},
		"secrets":                   {"new", func(c *StartRestore, _ *structs.ManifestVolume) { c.Secrets = elsewhere }, errs.Denied, `credentials of class "fast"`},
		"secrets, in place":         {"db", func(c *StartRestore, _ *structs.ManifestVolume) { c.Secrets = elsewhere }, errs.Denied, `credentials of class "fast"`},
		"another team's snapshot":   {"db", snapshotOf("other"), errs.Conflict, "has been deleted"},
		"a snapshot from elsewhere": {"db", snapshotOf("default"), errs.Denied, `credentials of class "fast"`},
		"a path":                    {"../db", nil, errs.Invalid, "slash"},
		"a negative size":           {"new", func(_ *StartRestore, v *structs.ManifestVolume) { v.Capacity = -1 }, errs.Invalid, "negative"},
		"a device for files":        {"db", func(_ *StartRestore, v *structs.ManifestVolume) { v.Attachment = structs.BlockDevice }, errs.Invalid, "attachment_mode"},
		"one volume twice":          {"db", func(c *StartRestore, _ *structs.ManifestVolume) { c.Sources = append(c.Sources, c.Sources[0]) }, errs.Invalid, "twice"},
		"a volume not agreed to":    {"db", func(c *StartRestore, _ *structs.ManifestVolume) { c.Agreed = true }, errs.Conflict, "not agreed"},
		"a prefix that is taken":    {"b", func(c *StartRestore, _ *structs.ManifestVolume) { c.Prefix = "d" }, errs.Conflict, "another prefix"},
		"an unknown plugin": {"new", func(_ *StartRestore, v *structs.ManifestVolume) {
			v.Class, v.Plugin = "", "gone"
		}, errs.Invalid, "name a class or another plugin"},
		"a node with no restic": {"db", func(c *StartRestore, _ *structs.ManifestVolume) { c.Node = "b" }, errs.Conflict, "no node can take"},
	} {
		t.Run(name, func(t *testing.T) {
			f := withRepository(t)
			for _, k := range []structs.VolumeKey{inOther("plain"), inDefault("plain")} {
				f.create(putAs(operator, k, named(k.Namespace)), "vol-"+k.Namespace)
				f.takeSnapshot(k, k.Namespace, structs.ProviderSnapshot{ExternalID: "snap-" + k.Namespace})
			}
			f.refused(f.restoreOf(c.volume, c.change), c.class, c.words)
		})
	}
}

func TestWhereANewDiskGetsItsSettings(t *testing.T) {
	evil := func(_ *StartRestore, v *structs.ManifestVolume) { v.Parameters = elsewhere }
	for name, c := range map[string]struct {
		volume           string
		change           func(*StartRestore, *structs.ManifestVolume)
		server, password string
	}{
		"from the volume that it replaces": {"db", evil, "ours", "secret"},
		"from the class, as it is today":   {"new", evil, "ours", "secret"},
		"from the backup and the caller, without the class": {"new", func(c *StartRestore, v *structs.ManifestVolume) {
			v.Class, v.Parameters, c.Secrets = "gone", elsewhere, structs.Secrets{"password": "given"}
		}, "elsewhere", "given"},
		"from nowhere, for another plugin": {"db", func(c *StartRestore, _ *structs.ManifestVolume) { c.Plugin = "second" }, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := withRepository(t)
			f.do(f.restoreOf(c.volume, c.change))
			settings := f.snap().Volume(inDefault(c.volume + "-restore-12345678")).Settings()
			must.Eq(t, c.server, settings.Parameters["server"])
			must.Eq(t, c.password, settings.Secrets["password"])
			must.True(t, f.snap().BackupInUse("default", "backup"))
		})
	}
}

// finishRestore plays the provider and the copier.
func (f *fixture) finishRestore(cmd *StartRestore, disk string) *structs.Replacement {
	f.t.Helper()
	f.do(cmd)
	must.Nil(f.t, f.answerCreate(inDefault(f.snap().Replacement(cmd.Key).Parts[0].Fresh), disk))
	f.do(&AdvanceReplacement{Key: cmd.Key, From: structs.ReplaceCreating})
	f.refused(&AdvanceReplacement{Key: cmd.Key, From: structs.ReplaceFilling}, errs.Stale, "waits for its copier")

	copier := f.snap().Copier(f.snap().Replacement(cmd.Key).CopierKey())
	job := f.snap().Job(copier.JobKey())
	alloc := &workload.Allocation{ID: copier.Alloc, Namespace: "default", JobID: job.ID, GroupName: job.Groups[0].Name, Node: "a"}
	f.do(&Plan{Job: job.Key(), JobIndex: job.ModifyIndex, Place: []*workload.Allocation{alloc}})
	for _, phase := range []structs.CopierPhase{structs.CopierRunning, structs.CopierDone} {
		f.do(&ReportCopier{Node: "a", Alloc: copier.Alloc, Run: "run", Phase: phase})
	}
	f.refused(&AdvanceReplacement{Key: cmd.Key, From: structs.ReplaceFilling}, errs.Stale, "the new disk to be released")
	f.do(&Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: copier.Alloc, Status: workload.AllocComplete}}})
	claim := firstOf(f.snap().AllocClaims(copier.Alloc)).Key()
	for _, next := range []Command{
		&SkipUnmount{Claim: claim}, &PassController{Claim: claim}, &FreeClaim{Claim: claim},
		&AdvanceReplacement{Key: cmd.Key, From: structs.ReplaceFilling}, &AdvanceReplacement{Key: cmd.Key, From: structs.ReplaceStopping},
	} {
		f.do(next)
	}
	return f.snap().Replacement(cmd.Key)
}

func TestAVolumesFirstSpecDoesNotUndoItsMoveToAnotherPlugin(t *testing.T) {
	f := withRepository(t)
	long := inDefault(strings.Repeat("é", structs.MaxIDLength/2))
	own := withSettings(structs.VolumeSettings{Plugin: "disks", Parameters: elsewhere, Secrets: structs.Secrets{"password": "for the first plugin"}})
	for i, first := range []func() *PutVolume{
		func() *PutVolume { return putAs(operator, inDefault("db"), named("db"), inClass("fast")) },
		func() *PutVolume { return putAs(operator, long, ofDisk("vol-2"), atServer("old"), own) },
	} {
		f.do(first())
		k, disk := first().Order.Spec.Key(), []string{"new-1", "new-2"}[i]
		r := f.finishRestore(f.restoreOf(k.ID, func(c *StartRestore, _ *structs.ManifestVolume) { c.Key.ID, c.Plugin = disk, "second" }), disk)
		must.NoError(t, structs.ValidateID("the old disk's ID", r.Parts[0].Aside))
		must.Eq(t, "disks", f.snap().Volume(inDefault(r.Parts[0].Aside)).Plugin)

		must.SliceEmpty(t, f.do(first()).Volumes)
		larger := first()
		larger.Order.Spec.CapacityMin = 1 << 30
		f.do(larger)
		v := f.snap().Volume(k)
		must.True(t, v.Plugin == "second" && v.ExternalID == disk && v.WantedSize() == 1<<30)
		must.MapEmpty(t, v.Settings().Secrets)
	}
}

func TestAVolumeThatARestoreMakesGoesOnGrowing(t *testing.T) {
	f := withRepository(t)
	was := *f.snap().Volume(inDefault("db"))
	was.Spec.ID, was.Spec.Grow = "new", &structs.GrowRule{Max: 1 << 40}
	f.finishRestore(f.restoreOf("new", func(_ *StartRestore, v *structs.ManifestVolume) {
		*v = was.ForManifest(structs.FileSystem, structs.MountOptions{})
	}), "vol-2")
	must.Eq(t, was.Spec.Grow, f.snap().GrowRule(f.snap().Volume(was.Key())))
}

func TestNoJobGetsADiskThatIsBeingFilled(t *testing.T) {
	f := withRepository(t)
	f.do(f.restoreOf("db", nil))
	fresh := inDefault("db-restore-12345678")
	must.Nil(t, f.answerCreate(fresh, "vol-2"))
	for _, id := range []string{fresh.ID, "db"} {
		job := &workload.Job{Namespace: "default", ID: "job-" + id, Groups: []*workload.Group{{Name: "group", Volumes: []*workload.VolumeRequest{{
			Name: "data", Type: workload.VolumeCSI, Source: id, Capability: f.snap().Volume(fresh).Spec.Capabilities[1],
		}}}}}
		f.do(&RegisterJob{Job: job, Eval: &workload.Evaluation{ID: structs.EvalID(id)}})
		alloc := &workload.Allocation{ID: "alloc", Namespace: "default", JobID: job.ID, GroupName: "group", Node: "a"}
		f.refused(&Plan{Job: job.Key(), JobIndex: f.snap().Job(job.Key()).ModifyIndex, Place: []*workload.Allocation{alloc}}, errs.Stale, "cannot be claimed")
	}
	f.do(&CancelReplacement{Key: structs.ReplacementKey{Namespace: "default", ID: "12345678"}})
	f.refused(&KeepVolume{Volume: fresh}, errs.Conflict, "half filled")
}
