package state

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func putClass(name string, plugin structs.PluginID, password string) *PutClass {
	return &PutClass{Class: structs.VolumeClass{Name: name, Settings: structs.VolumeSettings{Plugin: plugin, Secrets: structs.Secrets{"password": password}}}}
}

func registerIn(class, id string) *PutVolume {
	cmd := register("default", id)
	cmd.Order.Spec.Class = class
	return cmd
}

func TestAMovedVolumeFollowsTheSecretsOfItsFirstClass(t *testing.T) {
	f := newFixture(t)
	password := func() string { return f.snap().Volume(inDefault("db")).Settings().Secrets["password"] }
	f.do(putClass("slow", "disks", "old"))
	f.do(putClass("fast", "disks", "other"))
	f.do(registerIn("slow", "db"))
	f.do(&ModifyVolume{Volume: inDefault("db"), Target: structs.ModifyTarget{Class: "fast"}})
	f.do(&SkipCall{Call: Call{Volume: inDefault("db"), Step: structs.StepModify}})
	must.Eq(t, "fast", f.snap().Volume(inDefault("db")).Class)

	f.do(putClass("slow", "disks", "new"))
	must.Eq(t, "new", password())

	f.do(&DeleteClass{Name: "slow"})
	must.Nil(t, f.snap().Class("slow"))
	f.do(putClass("slow", "tapes", "foreign"))
	must.Eq(t, "new", password(), must.Sprint("another plugin's secrets stay with that plugin"))
}

func TestARegisteredVolumeIsGivenItsClassesMutableParameters(t *testing.T) {
	f := newFixture(t)
	class := putClass("fast", "disks", "x")
	class.Class.Settings.MutableParameters = map[string]string{"iops": "3000"}
	f.do(class)
	f.do(registerIn("fast", "db"))
	m := f.snap().Volume(inDefault("db")).Modification
	must.NotNil(t, m)
	must.Eq(t, map[string]string{"iops": "3000"}, m.Want.Parameters)
}

func TestAClassKeepsItsPluginWhileAnyOfThatPluginsVolumesNamesIt(t *testing.T) {
	f := newFixture(t)
	f.do(&RegisterNode{Node: "c", Plugins: []*structs.PluginInstance{{Plugin: "tapes", Role: structs.PluginNode, Healthy: true, NodeInfo: &structs.NodePluginInfo{}}}})
	tape := register("default", "archive")
	tape.Order.Spec.Settings.Plugin = "tapes"
	f.do(tape)
	f.do(&ModifyVolume{Volume: inDefault("archive"), Target: structs.ModifyTarget{Class: "fast"}})
	f.do(putClass("fast", "disks", "x"))
	f.do(registerIn("fast", "db"))
	f.refused(putClass("fast", "tapes", "x"), errs.Conflict, "cannot be changed")
}
