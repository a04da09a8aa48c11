package volumes

import (
	"context"
	"fmt"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Confirm lets whatever of a volume waits for an operator go on. It does not wait for that.
func (s *Service) Confirm(ctx context.Context, key structs.VolumeKey) (Result, error) {
	changes, err := s.cluster.Commit(ctx, &state.ConfirmVolume{Volume: key})
	if err != nil {
		return Result{}, err
	}
	result := Result{Index: changes.Index}
	for _, change := range changes.Volumes {
		switch v := change.Before; {
		case v.Vacant():
			result.Changes = append(result.Changes, "its ID is free, and a job that provisions it gets an empty disk")
		case v.Holds(structs.HoldDelete):
			result.Changes = append(result.Changes, "it is deleted once it is unused")
		case v.Holds(structs.HoldCreate):
			result.Changes = append(result.Changes, "it is being created")
		case v.Hold != nil:
			result.Changes = append(result.Changes, "jobs may use it")
		default:
			result.Changes = append(result.Changes, "it is being created under another name")
		}
	}
	for _, change := range changes.Snapshots {
		result.Changes = append(result.Changes, fmt.Sprintf("snapshot %q is %s", change.After.Key.Name, change.After.Phase))
	}
	return result, nil
}
