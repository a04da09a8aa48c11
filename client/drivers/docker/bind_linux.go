package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
)

// pinPrefix starts the names of the mount points that pin makes in a state folder.
const pinPrefix = "pin-"

// bind is a host path to show in the container.
type bind struct {
	Source, SubPath, Target string
	ReadOnly                bool
	Propagation             mount.Propagation
	Label                   string
	// Create makes a missing source, as a folder.
	Create bool
	// Volume marks a drivers.Mount: it is synced, and may be a block device.
	Volume bool
	// Declared are the folders in it that the image names with VOLUME.
	Declared []string
}

// nestedMounts returns the volumes that will show on the host as well.
func (p *plan) nestedMounts() []supervised.NestedMount {
	var shared []drivers.Mount
	var targets []string
	for _, b := range p.Binds {
		if b.Propagation == mount.PropagationShared || b.Propagation == mount.PropagationRShared {
			shared = append(shared, drivers.Mount{Source: b.Source, SubPath: b.SubPath, Target: b.Target, Propagation: drivers.PropagationBidirectional})
		}
		if b.Volume {
			targets = append(targets, b.Target)
		}
		for _, folder := range b.Declared {
			targets = append(targets, filepath.Join(b.Target, folder))
		}
	}
	return supervised.NestedMounts(shared, targets)
}

// applyBinds completes w.Host.
func (w *supervisedContainer) applyBinds(ctx context.Context) error {
	for i, b := range w.Binds {
		info, err := os.Stat(filepath.Join(b.Source, b.SubPath))
		if err != nil && !b.Create {
			return fmt.Errorf("mount at %s: %w", b.Target, err)
		}
		if b.Volume {
			if err := w.Daemon.checkSees(b.Source); err != nil {
				return err
			}
		}
		if b.SubPath != "" && b.SubPath != "." {
			if b.Source, err = w.pin(b, filepath.Join(w.StateDir, fmt.Sprint(pinPrefix, i))); err != nil {
				return err
			}
		}
		// A device file in a volume is the task's own work, and grants nothing.
		isDevice := b.Volume && b.SubPath == "" && info != nil && info.Mode().Type() == fs.ModeDevice
		b.addTo(&w.Host, isDevice)
		for j, folder := range b.Declared {
			inner, err := w.bindDeclared(ctx, b, folder, filepath.Join(w.StateDir, fmt.Sprint(pinPrefix, i, "-", j)))
			if err != nil {
				return fmt.Errorf("the image's VOLUME %s: %w", inner.Target, err)
			}
			inner.addTo(&w.Host, false)
		}
	}
	return nil
}

func (b bind) addTo(host *container.HostConfig, isDevice bool) {
	options, access := []string{"rw"}, "rwm"
	if b.ReadOnly {
		options, access = []string{"ro"}, "r"
	}
	switch {
	case isDevice:
		host.Devices = append(host.Devices, container.DeviceMapping{PathOnHost: b.Source, PathInContainer: b.Target, CgroupPermissions: access})
	case b.Label != "" || b.Create && b.SubPath == "":
		// Only this older form can relabel or create, but it cannot have a colon in a path.
		for _, option := range []string{b.Label, string(b.Propagation)} {
			if option != "" {
				options = append(options, option)
			}
		}
		host.Binds = append(host.Binds, b.Source+":"+b.Target+":"+strings.Join(options, ","))
	default:
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: b.Source, Target: b.Target, ReadOnly: b.ReadOnly,
			BindOptions: &mount.BindOptions{Propagation: b.Propagation},
		})
	}
}

// pin mounts a sub-path where no task can reach. The daemon takes only paths, and a
// task could swap a link into the original between our look and the daemon's.
func (p *plan) pin(b bind, point string) (string, error) {
	tree, err := supervised.CloneTree(b.Source, b.SubPath)
	if errors.Is(err, unix.EPERM) {
		return "", fmt.Errorf("mount at %s: only an agent that runs as root can mount part of a folder safely: %w", b.Target, err)
	} else if err != nil {
		return "", err
	}
	defer tree.Close()
	info, err := tree.Stat()
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		err = os.Mkdir(point, 0o700)
	} else {
		err = os.WriteFile(point, nil, 0o600)
	}
	if err == nil {
		err = unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, point, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return "", fmt.Errorf("mount at %s: %w", b.Target, err)
	}
	return point, p.Daemon.checkSees(point)
}

func unpinAll(stateDir string) (err error) {
	entries, _ := os.ReadDir(stateDir) // no folder, no pins
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), pinPrefix) {
			continue
		}
		point := filepath.Join(stateDir, entry.Name())
		// Made private first, or the mounts inside it would go from the volume too.
		// Both fail if it is not mounted, and the removal fails if it still is.
		_ = unix.Mount("", point, "", unix.MS_REC|unix.MS_PRIVATE, "")
		_ = unix.Unmount(point, unix.MNT_DETACH)
		if problem := os.Remove(point); !errors.Is(problem, fs.ErrNotExist) {
			err = errors.Join(err, problem)
		}
	}
	return err
}
