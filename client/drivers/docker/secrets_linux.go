package docker

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
)

var _ drivers.MountViewer = (*driver)(nil)

func (d *driver) SeesMount(path string) bool { return d.daemon.checkSees(path) == nil }

// giveSecrets opens the folder to every user, as an image may change to any, and closes the one
// above it to the host's. That stays open only for a job that mounts it.
func (p *plan) giveSecrets(dirs drivers.Dirs) error {
	secrets, err := filepath.EvalSymlinks(dirs.Secrets)
	if err != nil {
		return err
	}
	info, err := os.Lstat(dirs.Secrets)
	if err != nil {
		return err
	}
	mountsParent := info.IsDir() && slices.ContainsFunc(p.Binds, func(b bind) bool {
		_, inAllocation := supervised.Beneath(filepath.Dir(dirs.Task), b.Source)
		_, holdsTask := supervised.Beneath(filepath.Join(b.Source, b.SubPath), dirs.Task)
		return inAllocation && holdsTask
	})
	if !mountsParent {
		if err := os.Chmod(filepath.Dir(secrets), 0o700); err != nil {
			return err
		}
	}
	return os.Chmod(secrets, fs.ModeSticky|0o777)
}
