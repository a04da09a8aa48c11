package httpapi

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// fakeController lists the disks and snapshots that it has been told of. The mutable parameter "fail" names an error class.
type fakeController struct {
	mu        sync.Mutex
	disks     []structs.ProviderVolume
	snapshots []structs.ProviderSnapshot
}

func (f *fakeController) answer(_ context.Context, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	result := &structs.ControllerResult{}
	switch {
	case call.Validate != nil:
		f.disks = append(f.disks, structs.ProviderVolume{ExternalID: call.Validate.ExternalID})
	case call.Create != nil:
		result.Volume = &structs.ProviderVolume{ExternalID: "disk-" + call.Create.Name, Capacity: call.Create.CapacityMin}
		f.disks = append(f.disks, *result.Volume)
	case call.Expand != nil:
		result.Capacity = call.Expand.CapacityMin
	case call.Modify != nil && call.Modify.Parameters["fail"] != "":
		return nil, errs.Errorf(errs.Class(call.Modify.Parameters["fail"]), "the provider says \x1b[31mno")
	case call.Snapshot != nil:
		result.Snapshot = &structs.ProviderSnapshot{
			ExternalID: "snap-" + call.Snapshot.Name, ExternalVolumeID: call.Snapshot.ExternalVolumeID, CreatedAt: time.Unix(1000, 0), Ready: true,
		}
		f.snapshots = append(f.snapshots, *result.Snapshot)
	case call.DeleteSnapshot != nil && call.Secrets["key"] != "a,b=c\n":
		return nil, errs.Errorf(errs.Final, "wrong key")
	case call.DeleteSnapshot != nil:
		f.snapshots = slices.DeleteFunc(f.snapshots, func(s structs.ProviderSnapshot) bool { return s.ExternalID == call.DeleteSnapshot.ExternalID })
	case call.ListVolumes != nil:
		result.Volumes = slices.Clone(f.disks)
	case call.ListSnapshots != nil:
		result.Snapshots = slices.Clone(f.snapshots)
	}
	return result, nil
}
