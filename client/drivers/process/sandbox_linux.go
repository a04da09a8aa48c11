package process

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

var defaultChrootEnv = map[string]string{
	"/bin": "/bin", "/sbin": "/sbin", "/usr": "/usr", "/etc": "/etc",
	"/lib": "/lib", "/lib32": "/lib32", "/lib64": "/lib64",
	// Where /etc/resolv.conf may point.
	"/run/resolvconf": "/run/resolvconf", "/run/systemd/resolve": "/run/systemd/resolve",
}

var propagations = map[drivers.Propagation]uint64{
	"":                               unix.MS_PRIVATE,
	drivers.PropagationPrivate:       unix.MS_PRIVATE,
	drivers.PropagationHostToTask:    unix.MS_SLAVE,
	drivers.PropagationBidirectional: unix.MS_SHARED,
}

func newSandbox(config drivers.Config, spec *drivers.TaskSpec) (*supervisor.Sandbox, error) {
	if len(spec.Mounts) > supervisor.MaxVolumes {
		return nil, errs.Errorf(errs.Invalid, "a task can have at most %d mounts", supervisor.MaxVolumes)
	}
	sandbox := &supervisor.Sandbox{Root: spec.Dirs.Task}
	sandbox.Binds, sandbox.Masks = systemBinds(config)
	own := []supervisor.Bind{
		{Source: spec.Dirs.Alloc, Target: drivers.AllocPath},
		{Source: spec.Dirs.Local, Target: drivers.LocalPath},
		{Source: spec.Dirs.Secrets, Target: drivers.SecretsPath},
	}
	for _, file := range spec.Files {
		target := filepath.Join("/", file)
		sandbox.Files = append(sandbox.Files, target)
		if anyCovers(sandbox.Binds, target) && !anyCovers(own, target) {
			sandbox.Overlays = append(sandbox.Overlays, supervisor.Bind{Source: filepath.Join(spec.Dirs.Task, file), Target: target})
		}
	}
	sandbox.Binds = append(sandbox.Binds, own...)
	for _, mount := range inMountOrder(spec.Mounts) {
		propagation, known := propagations[mount.Propagation]
		if !known {
			return nil, errs.Errorf(errs.Invalid, "unknown propagation mode %q", mount.Propagation)
		}
		if mount.Target == "/" {
			return nil, errs.Errorf(errs.Invalid, "a volume cannot be mounted at /")
		}
		sandbox.Volumes = append(sandbox.Volumes, supervisor.Volume{Target: mount.Target, ReadOnly: mount.ReadOnly, Propagation: propagation, Assigned: mount.Assigned})
	}
	return sandbox, nil
}

func anyCovers(binds []supervisor.Bind, path string) bool {
	return slices.ContainsFunc(binds, func(bind supervisor.Bind) bool {
		_, inside := supervised.Beneath(bind.Target, path)
		return inside
	})
}

// inMountOrder makes the targets absolute, and puts each before those inside it.
func inMountOrder(mounts []drivers.Mount) []drivers.Mount {
	mounts = slices.Clone(mounts)
	for i := range mounts {
		mounts[i].Target = filepath.Join("/", mounts[i].Target)
	}
	slices.SortStableFunc(mounts, func(a, b drivers.Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts
}

// systemBinds returns the parts of chroot_env that this host has, and the paths in
// them to cover up.
func systemBinds(config drivers.Config) (binds []supervisor.Bind, masks []string) {
	chrootEnv := config.ChrootEnv
	if len(chrootEnv) == 0 {
		chrootEnv = defaultChrootEnv
	}
	hidden := realPaths(config.Hidden)
	for source, target := range chrootEnv {
		source, err := filepath.EvalSymlinks(source)
		if err != nil {
			continue
		}
		bind := supervisor.Bind{Source: source, Target: filepath.Join("/", target), ReadOnly: true, Recursive: true, Devices: true}
		for _, path := range hidden {
			if relative, inside := supervised.Beneath(source, path); inside {
				masks = append(masks, filepath.Join(bind.Target, coverFor(path, relative)))
				// Covered or not, the volumes mounted below it would be kept busy.
				bind.Recursive = bind.Recursive && !isDir(path)
			}
		}
		binds = append(binds, bind)
	}
	slices.SortFunc(binds, func(a, b supervisor.Bind) int { return cmp.Compare(a.Target, b.Target) })
	return binds, masks
}

// coverFor prefers a socket's folder, as a socket that is made anew sheds its cover.
func coverFor(path, relative string) string {
	info, err := os.Stat(path)
	if parent := filepath.Dir(relative); parent != "." && (err != nil || info.Mode()&fs.ModeSocket != 0) {
		return parent
	}
	return relative
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func realPaths(paths []string) (resolved []string) {
	for _, path := range paths {
		if path == "" {
			continue
		}
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		} else if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		resolved = append(resolved, path)
	}
	return resolved
}
