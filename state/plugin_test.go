package state

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// runDriver has node c run the node plugin of "shares", and its controller if there is one.
func (f *fixture) runDriver(provider string, stages bool, controller *structs.ControllerInfo) {
	instances := []*structs.PluginInstance{{
		Plugin: "shares", Role: structs.PluginNode, Provider: provider, Healthy: true,
		NodeInfo: &structs.NodePluginInfo{ExternalNodeID: "c", NeedsController: true, Stage: stages},
	}}
	if controller != nil {
		instances = append(instances, &structs.PluginInstance{Plugin: "shares", Role: structs.PluginController, Provider: provider, Healthy: true, Controller: controller})
	}
	f.do(&RegisterNode{Node: "c", Plugins: instances})
}

func (f *fixture) submitController() {
	task := &workload.Task{Plugin: &workload.PluginConfig{ID: "shares", Type: structs.PluginController}}
	job := &workload.Job{Namespace: "default", ID: "controller", Groups: []*workload.Group{{Tasks: []*workload.Task{task}}}}
	f.do(&RegisterJob{Job: job, Eval: &workload.Evaluation{ID: "controller"}})
}

func share(id string, context map[string]string) *PutVolume {
	order := register("default", id)
	spec := &order.Order.Spec
	spec.ExternalID, spec.Context, spec.Settings.Plugin = "dummy", context, "shares"
	return order
}

func TestAnAttachIsAssumedOnlyWhileAControllerIsAwaited(t *testing.T) {
	f := newFormat1Fixture(t)
	attaches := func() bool { return f.snap().Plugin("shares").Attaches() }
	f.runDriver("nfs.csi.k8s.io", false, nil)
	must.True(t, attaches(), must.Sprint("an older server would"))
	f.do(&RaiseFormat{Format: Format})
	must.False(t, attaches())

	f.submitController()
	must.True(t, attaches())
	f.do(&StopJob{Job: structs.JobKey{Namespace: "default", ID: "controller"}, Eval: &workload.Evaluation{ID: "stop"}})
	must.False(t, attaches())

	f.do(share("photos", nil))
	f.submitController()
	must.False(t, attaches(), must.Sprint("volumes that work do not come to wait for it"))
	f.runDriver("nfs.csi.k8s.io", false, &structs.ControllerInfo{Attach: true})
	must.True(t, attaches())
}

func TestAnExternalIDIsSharedOnlyWhereItCannotNameADisk(t *testing.T) {
	photos, music := map[string]string{"server": "s", "share": "/photos"}, map[string]string{"server": "s", "share": "/music"}
	for name, c := range map[string]struct {
		provider   string
		stages     bool
		controller *structs.ControllerInfo
		second     map[string]string
		allowed    bool
	}{
		"node plugins alone":      {second: music, allowed: true},
		"with a controller":       {controller: &structs.ControllerInfo{CreateDelete: true}, second: music, allowed: true},
		"SMB, which stages":       {provider: "smb.csi.k8s.io", stages: true, second: music, allowed: true},
		"a driver that stages":    {stages: true, second: music},
		"a driver that attaches":  {controller: &structs.ControllerInfo{Attach: true}, second: music},
		"JuiceFS":                 {provider: "csi.juicefs.com", second: music},
		"an iSCSI disk":           {provider: "org.democratic-csi.node-manual", stages: true, second: structs.Overlay(music, map[string]string{"node_attach_driver": "iscsi"})},
		"the same context":        {second: photos},
		"no context":              {},
		"only one option is more": {second: structs.Overlay(photos, map[string]string{"mountPermissions": "0777"})},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.runDriver(c.provider, c.stages, c.controller)
			f.do(share("photos", photos))
			if c.allowed {
				f.do(share("music", c.second))
			} else {
				f.refused(share("music", c.second), errs.Conflict, `already belongs to volume "photos"`)
			}
		})
	}
}

func TestSharesWithOneIDStayApart(t *testing.T) {
	f := newFormat1Fixture(t)
	f.runDriver("", false, &structs.ControllerInfo{CreateDelete: true})
	at := func(path string) map[string]string { return map[string]string{"share": path} }
	f.do(share("music", at("/music")))
	f.refused(share("photos", at("/photos")), errs.Conflict, "already belongs")
	f.do(&RaiseFormat{Format: Format})
	f.do(share("photos", at("/photos")))

	f.refused(share("third", at("/photos")), errs.Conflict, `volume "photos"`)
	f.refused(share("music", at("/photos")), errs.Conflict, `volume "photos"`)
	f.refused(&DeleteVolume{Volume: inDefault("music"), Deferred: true}, errs.Conflict, "deregister it")

	f.do(&StartEpoch{})
	mount := func(id string) structs.MountReport {
		return structs.MountReport{Claim: structs.ClaimKey{Volume: inDefault(id), Alloc: "later"}, Plugin: "shares", ExternalID: "dummy", ExternalNodeID: "c"}
	}
	f.do(&RegisterNode{Node: "c", Mounts: []structs.MountReport{mount("photos")}})
	must.Eq(t, []string{"later unpublishing"}, f.states("photos"))
	must.SliceEmpty(t, f.states("music"))
}

func TestABlockDeviceNeverSharesItsID(t *testing.T) {
	f := newFixture(t)
	f.runDriver("", false, nil)
	f.do(share("music", map[string]string{"share": "/music"}))
	disk := share("photos", map[string]string{"share": "/photos"})
	disk.Order.Spec.Capabilities = []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.BlockDevice}}
	f.refused(disk, errs.Conflict, "already belongs")
}

func TestAnIDThatWasSharedIsNotDeleted(t *testing.T) {
	f := newFixture(t)
	f.runDriver("", false, &structs.ControllerInfo{CreateDelete: true})
	f.do(share("music", map[string]string{"share": "/music"}))
	f.do(share("photos", map[string]string{"share": "/photos"}))
	f.do(&DeregisterVolume{Volume: inDefault("photos")})
	f.refused(&DeleteVolume{Volume: inDefault("music")}, errs.Conflict, "deregister it")
}

func TestAnIDThatIsBeingDeletedIsNotShared(t *testing.T) {
	f := newFixture(t)
	f.runDriver("", false, &structs.ControllerInfo{CreateDelete: true})
	f.do(share("music", map[string]string{"share": "/music"}))
	f.do(&DeleteVolume{Volume: inDefault("music"), Deferred: true})
	f.refused(share("photos", map[string]string{"share": "/photos"}), errs.Conflict, "already belongs")
}
