package state

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var elsewhere = map[string]string{"server": "elsewhere"}

func inClass(name string) orderOption { return func(o *structs.VolumeOrder) { o.Spec.Class = name } }

func withSettings(s structs.VolumeSettings) orderOption {
	return func(o *structs.VolumeOrder) { o.Spec.Settings = s }
}

func withFlags(flags ...string) structs.VolumeSettings {
	return structs.VolumeSettings{Plugin: "disks", MountOptions: structs.MountOptions{Flags: flags}}
}

// withClassVolume has the class "fast", with a secret, and a tenant's volume "db" of it.
func withClassVolume(f *fixture) *fixture {
	class := putClass("fast", "disks", "secret")
	class.Class.Settings.Parameters, class.Class.Settings.MutableParameters = map[string]string{"server": "ours"}, map[string]string{"iops": "1"}
	f.do(class)
	f.create(putAs(tenant, inDefault("db"), named("db"), inClass("fast")), "vol-1")
	return f
}

func TestATenantCannotSteerAClassesSecrets(t *testing.T) {
	db := inDefault("db")
	create := func(options ...orderOption) func(structs.Caller) Command {
		return func(c structs.Caller) Command {
			return putAs(c, inDefault("new"), append([]orderOption{named("new"), inClass("fast")}, options...)...)
		}
	}
	edit := func(option orderOption) func(structs.Caller) Command {
		return func(c structs.Caller) Command { return putAs(c, db, named("db"), inClass("fast"), option) }
	}
	nowhere := structs.TopologyRequest{Required: []structs.Topology{{"region": "elsewhere"}}}
	for name, cmd := range map[string]func(structs.Caller) Command{
		"parameters":         create(withSettings(structs.VolumeSettings{Parameters: elsewhere})),
		"mutable parameters": create(withSettings(structs.VolumeSettings{MutableParameters: elsewhere})),
		"secrets":            create(withSettings(structs.VolumeSettings{Secrets: elsewhere})),
		"mount flags":        create(withSettings(withFlags("noatime,ip=192.0.2.1"))),
		"file system":        create(withSettings(structs.VolumeSettings{MountOptions: structs.MountOptions{FSType: "cifs"}})),
		"topology":           create(withSettings(structs.VolumeSettings{Topology: nowhere})),
		"unknown clone":      create(cloneOf("elsewhere#1")),
		"own clone":          create(cloneOf("elsewhere#own")),
		"unknown snapshot":   create(restoredFrom("elsewhere#2")),
		"own snapshot":       create(restoredFrom("elsewhere#snap")),
		"external ID": func(c structs.Caller) Command {
			return putAs(c, inDefault("new"), ofDisk("elsewhere#3"), inClass("fast"))
		},
		"own external ID": func(c structs.Caller) Command {
			return putAs(c, inDefault("new"), ofDisk("elsewhere#left"), inClass("fast"))
		},
		"edited context": edit(func(o *structs.VolumeOrder) { o.Spec.Context = map[string]string{"endpoint": "elsewhere"} }),
		"edited secrets": edit(withSettings(structs.VolumeSettings{Secrets: elsewhere})),
		"edited flags":   edit(withSettings(withFlags("ip=192.0.2.1"))),
		"edited mutable": edit(withSettings(structs.VolumeSettings{MutableParameters: elsewhere})),
		"modify": func(c structs.Caller) Command {
			return &ModifyVolume{Volume: db, Target: structs.ModifyTarget{Parameters: elsewhere}, Caller: c}
		},
		"delete": func(c structs.Caller) Command { return &DeleteVolume{Volume: db, Secrets: elsewhere, Caller: c} },
		"snapshot parameters": func(c structs.Caller) Command {
			return &CreateSnapshot{Volume: db, Name: "s", Parameters: elsewhere, Caller: c}
		},
		"snapshot secrets": func(c structs.Caller) Command {
			return &CreateSnapshot{Volume: db, Name: "s", Secrets: elsewhere, Caller: c}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := withClassVolume(newFixture(t))
			for _, id := range []string{"own", "left"} {
				f.create(putAs(tenant, inDefault(id), named(id), withSettings(structs.VolumeSettings{Plugin: "disks", Parameters: elsewhere})), "elsewhere#"+id)
			}
			f.takeSnapshot(inDefault("own"), "snap", structs.ProviderSnapshot{ExternalID: "elsewhere#snap"})
			f.do(&DeregisterVolume{Volume: inDefault("left")})

			f.refused(cmd(adopter), errs.Denied, `credentials of class "fast"`)
			f.do(cmd(structs.Caller{Tenant: true, Adopts: true, EditsClasses: true}))
		})
	}
}

func TestATenantUsesAClassWithSecretsAsItIs(t *testing.T) {
	f := withClassVolume(newFixture(t))
	db := inDefault("db")
	f.do(putClass("twin", "disks", "secret"))
	f.do(putClass("foreign", "disks", "another"))
	f.do(&RegisterNode{Node: "c", Plugins: []*structs.PluginInstance{{
		Plugin: "disks", Role: structs.PluginNode, NodeInfo: &structs.NodePluginInfo{Topology: structs.Topology{"zone": "a"}},
	}}})
	f.do(putAs(tenant, inDefault("tuned"), named("tuned"), inClass("fast"), withSettings(structs.VolumeSettings{
		Parameters: map[string]string{"server": "ours"}, MutableParameters: map[string]string{"iops": "2"},
		MountOptions: structs.MountOptions{FSType: "xfs", Flags: []string{"noatime", "_netdev,nofail", "acl", "user_xattr"}},
		Topology:     structs.TopologyRequest{Required: []structs.Topology{{"zone": "a"}}},
	})))
	f.do(&ModifyVolume{Volume: db, Target: structs.ModifyTarget{Parameters: map[string]string{"iops": "3"}}, Caller: tenant})
	f.takeSnapshot(db, "nightly", structs.ProviderSnapshot{ExternalID: "snap-1"})
	f.do(putAs(tenant, inDefault("clone"), named("clone"), inClass("twin"), cloneOf("vol-1")))
	f.do(putAs(tenant, inDefault("restored"), named("restored"), inClass("fast"), restoredFrom("snap-1")))
	f.refused(putAs(tenant, inDefault("x"), named("x"), inClass("foreign"), cloneOf("vol-1")), errs.Denied, "clone_id")

	f.answerCreate(inDefault("clone"), "vol-2")
	f.do(&DeregisterVolume{Volume: db})
	f.refused(putAs(adopter, db, ofDisk("vol-1"), inClass("fast"), atServer("elsewhere")), errs.Denied, "external_id")
	f.do(putAs(tenant, db, ofDisk("vol-1"), inClass("fast")))
	must.Eq(t, "secret", f.snap().Volume(db).Settings().Secrets["password"])
}

func TestMountFlagsMayBeCredentials(t *testing.T) {
	for flag, secret := range map[string]bool{
		"noatime": false, "nfsvers=4.1,hard": false, "errors=remount-ro": false, "compress=zstd": false, "compress=zstd:3,proto=tcp": false,
		"password=1234": true, "vers=3,secret=AQD9": true, "proto=tcp,secret=tcp": true, "mysec=word": true,
	} {
		class := &structs.VolumeClass{Settings: withFlags(flag)}
		must.Eq(t, secret, class.HasCredentials(), must.Sprint(flag))
	}
}

func TestASteeredVolumeNeverGetsAClassesLaterSecrets(t *testing.T) {
	f := newFixture(t)
	f.do(&PutClass{Class: structs.VolumeClass{Name: "fast", Settings: withFlags()}})
	for _, id := range []string{"plain", "mounted"} {
		f.create(putAs(tenant, inDefault(id), named(id), inClass("fast")), id)
	}
	own := inDefault("own")
	f.create(putAs(tenant, own, named("own"), inClass("fast"), withSettings(structs.VolumeSettings{Parameters: elsewhere})), "own")
	must.NoError(t, f.mountAsTenant("mounted"))

	f.do(&DeregisterVolume{Volume: own})
	f.create(putAs(tenant, own, named("own"), inClass("fast")), "own") // the same disk, by a spec that steers nothing

	f.do(putClass("fast", "disks", "secret"))
	for id, want := range map[string]string{"plain": "secret", "mounted": "", "own": ""} {
		must.Eq(t, want, f.snap().Volume(inDefault(id)).Settings().Secrets["password"], must.Sprint(id))
	}
	must.ErrorContains(t, f.mountAsTenant("plain"), "mount_flags")

	f.do(&DeregisterVolume{Volume: own})
	f.do(putAs(tenant, own, named("own"), inClass("fast")))
	must.ErrorContains(t, &f.answerCreate(own, "own").Err, "earlier disk")
}

func (f *fixture) mountAsTenant(id string) error {
	job := &workload.Job{Namespace: "default", ID: id, TenantMountOptions: true, Groups: []*workload.Group{{Name: "group", Volumes: []*workload.VolumeRequest{{
		Type: workload.VolumeCSI, Source: id, MountOptions: withFlags("ip=192.0.2.1").MountOptions,
		Capability: structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem},
	}}}}}
	index := f.do(&RegisterJob{Job: job, Eval: &workload.Evaluation{ID: "eval"}}).Index
	alloc := &workload.Allocation{ID: structs.AllocID(id), Namespace: "default", JobID: id, GroupName: "group", Node: "a"}
	_, err := f.try(&Plan{Job: job.Key(), JobIndex: index, Place: []*workload.Allocation{alloc}})
	return err
}

func TestASnapshotKeepsAClassesSecretsToItselfAfterItsVolumeIsGone(t *testing.T) {
	for _, f := range []*fixture{withClassVolume(newFixture(t)), withClassVolume(newFormat1Fixture(t))} {
		f.takeSnapshot(inDefault("db"), "nightly", structs.ProviderSnapshot{ExternalID: "snap-1"})
		f.do(&DeregisterVolume{Volume: inDefault("db")})
		f.do(&RaiseFormat{Format: Format})
		f.refused(&DeleteSnapshot{Namespace: "default", Plugin: "disks", ID: "nightly", Secrets: elsewhere, Caller: tenant}, errs.Denied, "operator:write")
		f.do(&DeleteSnapshot{Namespace: "default", Plugin: "disks", ID: "nightly", Caller: tenant})
	}
}

func TestASnapshotOfFormat1IsRestoredIntoTheClassWhoseSecretsItHas(t *testing.T) {
	f := withClassVolume(newFormat1Fixture(t))
	f.do(putClass("another-plugins", "ebs", "secret"))
	f.do(putClass("foreign", "disks", "another"))
	for id, password := range map[string]string{"classless": "secret", "stranger": "guess"} {
		f.create(putAs(tenant, inDefault(id), named(id), withSettings(putClass("", "disks", password).Class.Settings)), id)
	}
	for _, id := range []string{"db", "classless", "stranger"} {
		f.takeSnapshot(inDefault(id), id, structs.ProviderSnapshot{ExternalID: "snap-" + id})
	}
	f.do(&DeregisterVolume{Volume: inDefault("db")})
	f.do(&RaiseFormat{Format: Format})

	restore := func(id, class string) Command {
		return putAs(tenant, inDefault("from-"+id), named("from-"+id), inClass(class), restoredFrom("snap-"+id))
	}
	f.refused(restore("stranger", "fast"), errs.Denied, "snapshot_id")
	for _, id := range []string{"db", "classless"} {
		must.Eq(t, "fast", f.snap().SnapshotByExternalID("disks", "snap-"+id).SoleClass)
		f.refused(restore(id, "foreign"), errs.Denied, "snapshot_id")
		f.do(restore(id, "fast"))
	}
}
