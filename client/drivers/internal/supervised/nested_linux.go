package supervised

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/structs/errs"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
)

// nestedFile holds the nested mounts of the run, from before they can exist until they are unmounted. Its name is stored.
const nestedFile = "spills.json"

// NestedMount is a volume that a task mounts inside a mount with bidirectional propagation.
// The kernel shows it on the host too, and leaves it there when the task ends.
type NestedMount struct {
	// Source is the outer mount's, and Path leads from there to the volume.
	Source, Path string
}

// NestedMounts returns those of the volumes that are mounted at the targets.
func NestedMounts(mounts []drivers.Mount, targets []string) (found []NestedMount) {
	for _, outer := range mounts {
		for _, target := range targets {
			relative, inside := Beneath(filepath.Join("/", outer.Target), filepath.Join("/", target))
			if inside && relative != "." && outer.Propagation == drivers.PropagationBidirectional {
				found = append(found, NestedMount{outer.Source, filepath.Join(outer.SubPath, relative)})
			}
		}
	}
	return found
}

type nestedRecord struct {
	Boot   string
	Points []nestedPoint
}

type nestedPoint struct {
	Path string
	// Existed is false if the launch makes the mount point.
	Existed bool
}

// nestedMu is held from the check of a launch's mount points until they are mounted.
var nestedMu sync.Mutex

// recordNested refuses a mount onto another: it would propagate over that
// mount's source, and its removal would take the other from whoever uses it.
func (r *Run) recordNested() error {
	record := nestedRecord{Boot: drivers.BootID()}
	for _, nested := range r.Nested {
		source, err := filepath.EvalSymlinks(nested.Source)
		if errors.Is(err, fs.ErrNotExist) {
			source, err = nested.Source, nil
		}
		if err != nil {
			return err
		}
		path, err := securejoin.SecureJoin(source, nested.Path)
		if err != nil {
			return err
		}
		switch taken, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path)); {
		case err != nil:
			return err
		case len(taken) > 0:
			return errs.Errorf(errs.Conflict, "a volume inside a bidirectional mount would cover the host's mount at %s", taken[0].Mountpoint)
		}
		_, err = os.Lstat(path)
		record.Points = append(record.Points, nestedPoint{path, err == nil})
	}
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return os.WriteFile(r.path(nestedFile), encoded, 0o600)
}

// UnmountNested unmounts the run's nested mounts, once its processes are gone. It is never lazy:
// it returns an errs.Busy for one that is in use on the host.
func (r *Run) UnmountNested() error {
	encoded, err := os.ReadFile(r.path(nestedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// A record is torn only if nothing was launched, or by a power cut.
	var record nestedRecord
	if json.Unmarshal(encoded, &record) == nil && record.Boot == drivers.BootID() {
		for _, point := range record.Points {
			if err := point.drop(); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(r.path(nestedFile))
}

func (p nestedPoint) drop() error {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(p.Path))
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		// Made private first, or the mounts inside it would go from the volume too.
		_ = unix.Mount("", p.Path, "", unix.MS_REC|unix.MS_PRIVATE, "") // fails if only they are left
	}
	for _, mount := range slices.Backward(mounts) {
		// It may have gone with another, or with the volume that it lay in.
		if err := unix.Unmount(mount.Mountpoint, unix.UMOUNT_NOFOLLOW); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			return errs.Errorf(errs.Busy, "unmount %s: %v", mount.Mountpoint, err)
		}
	}
	if len(mounts) > 0 && !p.Existed {
		_ = os.Remove(p.Path) // takes the copies in other tasks along; refused unless it is empty
	}
	return nil
}
