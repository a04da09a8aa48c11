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
	// listsNoSnapshots is read when its node joins.
	listsNoSnapshots bool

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
		f.disks = append(f.disks, structs.ProviderVolume{ExternalID: call.Validate.ExternalID, Context: call.Validate.Context})
	case call.Create != nil && call.Create.Parameters["fail"] != "":
		return nil, errs.Errorf(errs.Infeasible, "the provider says no")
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
		result.Volumes, result.NextToken = pageOf(f.disks, call.ListVolumes, func(d structs.ProviderVolume) string { return d.ExternalID })
	case call.ListSnapshots != nil:
		result.Snapshots, result.NextToken = pageOf(f.snapshots, call.ListSnapshots, func(s structs.ProviderSnapshot) string { return s.ExternalID })
	}
	return result, nil
}

// pageOf gives the next row's ID as its token, as some providers do.
func pageOf[T any](rows []T, page *structs.ListRequest, id func(T) string) ([]T, string) {
	rows = slices.Clone(rows[max(0, slices.IndexFunc(rows, func(row T) bool { return id(row) == page.Token })):])
	if size := int(page.PerPage); size > 0 && size < len(rows) {
		return rows[:size], id(rows[size])
	}
	return rows, ""
}

// add gives the provider a disk, and a snapshot of another, behind the cluster's back.
func (f *fakeController) add(disk, snapshot, of string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disks = append(f.disks, structs.ProviderVolume{ExternalID: disk})
	f.snapshots = append(f.snapshots, structs.ProviderSnapshot{ExternalID: snapshot, ExternalVolumeID: of, Ready: true})
}
