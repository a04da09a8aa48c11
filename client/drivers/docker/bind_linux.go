package docker

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
)

// bind is a host path to show in the container.
type bind struct {
	Source, SubPath, Target string
	ReadOnly                bool
	Propagation             mount.Propagation
	Label                   string
	// Create makes a missing source, as a folder.
	Create bool
	// Volume marks a drivers.Mount: it is synced, and may be a block device or, if Assigned, any device.
	Volume   bool
	Assigned bool `json:",omitempty"`
	// Declared are the folders in it that the image names with VOLUME.
	Declared []string
	// Restricted gets nodev and nosuid.
	Restricted bool
	// AsText prefers the older form of a bind, where its paths allow that.
	AsText bool
	// pinnedReadOnly is true once Source is a read-only mount, which the daemon is to leave as it is.
	pinnedReadOnly bool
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
		isPart := b.SubPath != "" && b.SubPath != "."
		if err != nil && !b.Create && !isPart {
			return fmt.Errorf("mount at %s: %w", b.Target, err)
		}
		if b.Volume {
			if err := w.Daemon.checkSees(b.Source); err != nil {
				return err
			}
		}
		given := b
		switch point := filepath.Join(w.StateDir, fmt.Sprint(pinPrefix, i)); {
		case isPart:
			b, err = w.pinPart(b, point)
			given = b
		case b.Restricted && (info == nil || info.Mode()&fs.ModeDevice == 0):
			given, err = w.pinWhole(b, point)
		default:
			err = nil
		}
		if err != nil {
			return err
		}
		// A device file in a volume is the task's own work, and grants nothing.
		isDevice := b.Volume && b.SubPath == "" && info != nil && (info.Mode().Type() == fs.ModeDevice || b.Assigned)
		given.addTo(&w.Host, isDevice)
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
	if b.ReadOnly = b.ReadOnly && !b.pinnedReadOnly; b.ReadOnly {
		options, access = []string{"ro"}, "r"
	}
	switch {
	case isDevice:
		host.Devices = append(host.Devices, container.DeviceMapping{PathOnHost: b.Source, PathInContainer: b.Target, CgroupPermissions: access})
	case b.Label != "" || b.Create && b.SubPath == "" || b.AsText && !strings.Contains(b.Source+b.Target, ":"):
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
