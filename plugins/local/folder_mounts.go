//go:build linux

package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// mountsAbove returns the mount points at and above a path that has no links.
func mountsAbove(path string) (points []string, err error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !within(path, m.Mountpoint), false })
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	return points, err
}

// awaitedMount protects a plugin's first start, when it remembers nothing yet.
func awaitedMount(fstab, dir string) (string, error) {
	table, err := os.ReadFile(fstab)
	if err != nil {
		return "", nil // many containers have none
	}
	dir = resolve(dir)
	mounted, err := mountsAbove(dir)
	return missingMount(string(table), dir, mounted), err
}

// missingMount returns a mount point in an fstab that would hold dir if it were mounted.
func missingMount(table, dir string, mounted []string) string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		point := filepath.Clean(unescape.Replace(fields[1]))
		if point != "/" && within(dir, point) && !slices.ContainsFunc(mounted, func(mount string) bool { return within(mount, point) }) {
			return point
		}
	}
	return ""
}
