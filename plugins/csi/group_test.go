package csi

import (
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestGroupSnapshotCalls(t *testing.T) {
	s := newStub(t, everything)
	takesGroups := func() bool {
		d, err := s.Describe(t.Context(), structs.PluginController, "node")
		must.NoError(t, err)
		return d.Controller.GroupSnapshot
	}
	secrets := structs.Secrets{"password": "swordfish"}
	create := &structs.ControllerCall{Secrets: secrets, GroupSnapshot: &structs.GroupSnapshotRequest{Name: "g", ExternalVolumeIDs: []string{"a", "b"}}}
	mustFail := func(class errs.Class) {
		t.Helper()
		_, err := s.Control(t.Context(), create)
		must.Eq(t, class, errs.ClassOf(err))
		must.StrNotContains(t, err.Error(), "swordfish")
	}
	must.False(t, takesGroups())
	mustFail(errs.Infeasible)
	must.MapNotContainsKey(t, s.requests, "GroupControllerGetCapabilities")

	service := &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_GROUP_CONTROLLER_SERVICE}
	s.reply("GetPluginCapabilities", &spec.GetPluginCapabilitiesResponse{Capabilities: []*spec.PluginCapability{{Type: &spec.PluginCapability_Service_{Service: service}}}})
	s.fail("GroupControllerGetCapabilities", codes.Unimplemented, "unknown service")
	must.False(t, takesGroups())
	rpc := &spec.GroupControllerServiceCapability_RPC{Type: spec.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT}
	s.reply("GroupControllerGetCapabilities", &spec.GroupControllerGetCapabilitiesResponse{Capabilities: []*spec.GroupControllerServiceCapability{
		{Type: &spec.GroupControllerServiceCapability_Rpc{Rpc: rpc}},
	}})
	must.True(t, takesGroups())

	mustFail(errs.Uncertain) // an answer with no ID
	s.fail("CreateVolumeGroupSnapshot", codes.FailedPrecondition, "swordfish is not in the pool")
	mustFail(errs.Infeasible)
	s.reply("CreateVolumeGroupSnapshot", &spec.CreateVolumeGroupSnapshotResponse{GroupSnapshot: &spec.VolumeGroupSnapshot{
		GroupSnapshotId: "g1", ReadyToUse: true, Snapshots: []*spec.Snapshot{{SnapshotId: "s1", SourceVolumeId: "a"}},
	}})
	result, err := s.Control(t.Context(), create)
	must.NoError(t, err)
	must.Eq(t, &structs.ProviderSnapshot{ExternalID: "g1", Ready: true}, result.Snapshot)
	must.Eq(t, []structs.ProviderSnapshot{{ExternalID: "s1", ExternalVolumeID: "a"}}, result.Snapshots)
	must.Eq(t, []string{"a", "b"}, sent(s, "CreateVolumeGroupSnapshot", &spec.CreateVolumeGroupSnapshotRequest{}).GetSourceVolumeIds())

	s.fail("DeleteVolumeGroupSnapshot", codes.NotFound, "gone")
	_, err = s.Control(t.Context(), &structs.ControllerCall{Secrets: secrets, DeleteGroupSnapshot: &structs.DeleteGroupRequest{ExternalID: "g1", MemberIDs: []string{"s1"}}})
	must.NoError(t, err)
	deleted := sent(s, "DeleteVolumeGroupSnapshot", &spec.DeleteVolumeGroupSnapshotRequest{})
	must.Eq(t, []string{"s1"}, deleted.GetSnapshotIds())
	must.Eq(t, secrets, structs.Secrets(deleted.GetSecrets()))
}
