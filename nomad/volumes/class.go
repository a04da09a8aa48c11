package volumes

import (
	"context"
	"fmt"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// maxNamedVolumes bounds the volumes that one reply warns of.
const maxNamedVolumes = 20

// PutClass adds or replaces a volume class.
func (s *Service) PutClass(ctx context.Context, class structs.VolumeClass) (Result, error) {
	if err := class.Validate(); err != nil {
		return Result{}, err
	}
	changes, err := s.cluster.Commit(ctx, &state.PutClass{Class: class})
	if err != nil {
		return Result{}, err
	}
	result := Result{Index: changes.Index}
	for _, change := range changes.Classes {
		switch {
		case change.After.Name != class.Name:
			result.Changes = append(result.Changes, fmt.Sprintf("class %q is no longer the default", change.After.Name))
		case change.Before == nil:
			result.Changes = append(result.Changes, "created")
		default:
			result.Changes = append(result.Changes, "updated")
		}
	}
	snap := s.cluster.Snapshot()
	result.Warnings = goingWithout(snap.VolumesWithoutCredentials(class.Name))
	if snap.Plugin(class.Settings.Plugin) == nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("There is no plugin named %q yet.", class.Settings.Plugin))
	}
	return result, nil
}

func goingWithout(volumes []*structs.Volume) (warnings []string) {
	for i, v := range volumes {
		if i == maxNamedVolumes {
			return append(warnings, fmt.Sprintf("The same holds for %d more.", len(volumes)-i))
		}
		warnings = append(warnings, fmt.Sprintf("Volume %s goes without the class's credentials, as its team has given it settings of their own.", v.Key()))
	}
	return warnings
}

// DeleteClass removes a volume class, or marks it if volumes still name it.
func (s *Service) DeleteClass(ctx context.Context, name string) (Result, error) {
	changes, err := s.cluster.Commit(ctx, &state.DeleteClass{Name: name})
	if err != nil {
		return Result{}, err
	}
	if changes.Classes[len(changes.Classes)-1].After == nil {
		return Result{Index: changes.Index, Changes: []string{"deleted"}}, nil
	}
	return Result{
		Index: changes.Index, Changes: []string{"marked"}, Pending: true,
		Warnings: []string{fmt.Sprintf("Volumes still name class %q. It takes no new ones, and goes with the last.", name)},
	}, nil
}
