package restic

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/structs/errs"
)

// PrepareFolder checks that a folder holds a repository or, with mayCreate, may be given one. It then makes
// the folder, but none above it, and not where a disk that belongs there is not mounted.
func PrepareFolder(folder string, mayCreate bool) error {
	_, err := os.Stat(filepath.Join(folder, "config"))
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, fs.ErrNotExist):
		return errs.Failed(errs.ReasonRepositoryUnreachable, "the repository cannot be reached: %v", err)
	case !mayCreate:
		return errs.Failed(errs.ReasonRepositoryMissing, "there is no repository at %s: is it mounted?", folder)
	}
	resolved, err := filepath.EvalSymlinks(folder)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = filepath.EvalSymlinks(filepath.Dir(folder))
		resolved = filepath.Join(resolved, filepath.Base(folder))
	}
	if err != nil {
		return errs.Failed(errs.ReasonRepositoryMissing, "no repository is made at %s, as the folder above it is missing: is it mounted?", folder)
	}
	mounts, err := mountinfo.GetMounts(mountinfo.ParentsFilter(resolved))
	if err != nil {
		return err
	}
	var mounted []string
	for _, mount := range mounts {
		mounted = append(mounted, mount.Mountpoint)
	}
	if point := unmounted(resolved, plannedMounts(os.DirFS("/etc")), mounted); point != "" {
		return errs.Failed(errs.ReasonRepositoryMissing, "no repository is made at %s, as no disk is mounted at %s: mount it, or run `restic init` yourself", folder, point)
	}
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return errs.Failed(errs.ReasonRepositoryUnreachable, "the repository cannot be made: %v", err)
	}
	return nil
}

// unmounted returns a place on the way to the folder where a disk should be and is not, or "".
func unmounted(folder string, planned, mounted []string) string {
	for _, point := range planned {
		if within(point, folder) && !slices.Contains(mounted, point) {
			return point
		}
	}
	// These are for mounts, and have nothing of their own.
	for _, parent := range []string{"/mnt", "/media", "/run/media"} {
		if within(parent, folder) && !slices.ContainsFunc(mounted, func(point string) bool { return within(parent, point) && within(point, folder) }) {
			return parent + " or below"
		}
	}
	return ""
}

func within(parent, path string) bool { return path == parent || strings.HasPrefix(path, parent+"/") }

// plannedMounts returns the mount points that fstab and systemd's units name.
func plannedMounts(etc fs.FS) (points []string) {
	table, _ := fs.ReadFile(etc, "fstab") // a machine may have none
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 1 && !strings.HasPrefix(fields[0], "#") {
			points = append(points, strings.ReplaceAll(fields[1], `\040`, " "))
		}
	}
	units, _ := fs.Glob(etc, "systemd/system/*.mount") // the pattern is valid
	for _, name := range units {
		unit, _ := fs.ReadFile(etc, name) // it may be masked
		for line := range strings.Lines(string(unit)) {
			if point, ok := strings.CutPrefix(strings.TrimSpace(line), "Where="); ok {
				points = append(points, point)
			}
		}
	}
	for i, point := range points {
		if resolved, err := filepath.EvalSymlinks(point); err == nil {
			point = resolved
		}
		points[i] = filepath.Clean(point)
	}
	return slices.DeleteFunc(points, func(point string) bool { return point == "/" })
}
