//go:build linux

package local

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
)

const (
	// subvolumeKind is what a subvolume's context calls it. Unlike a plain directory it has a size, and so can grow.
	subvolumeKind = "subvolume"
	// subvolumeInode is the inode of the root of each.
	subvolumeInode = 256
)

func btrfs(args ...string) (string, error) {
	path, err := findProgram("btrfs")
	if err != nil {
		return "", err
	}
	var complaint bytes.Buffer
	command := exec.Command(path, args...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("btrfs %s %s: %w: %s", args[0], args[1], err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(output), nil
}

func onBtrfs(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && uint32(fs.Type) == unix.BTRFS_SUPER_MAGIC
}

// suitsSubvolume reports whether nothing asks for a device, or for a file system of its own.
func suitsSubvolume(capabilities []*csi.VolumeCapability) bool {
	return !slices.ContainsFunc(capabilities, func(c *csi.VolumeCapability) bool {
		_, options := splitFlags(c)
		fsType := c.GetMount().GetFsType()
		return isBlock(c) || len(options) > 0 || fsType != "" && fsType != "btrfs"
	})
}

// hasSubvolumes reports whether the folder can hold subvolumes with quotas, and turns those on. That takes root.
func (p *plugin) hasSubvolumes() bool {
	if !onBtrfs(p.volumes.dir) {
		return false
	}
	if _, err := btrfs("qgroup", "show", "-f", p.volumes.dir); err == nil {
		return true
	}
	_, err := btrfs("quota", "enable", p.volumes.dir)
	if err != nil {
		p.config.Logger.Warn("the folder is on btrfs, but cannot have subvolumes with quotas", "error", err)
	}
	return err == nil
}

func makeSubvolume(data string) error {
	if _, err := btrfs("subvolume", "create", data); err != nil {
		return err
	}
	return cmp.Or(dropACLs(data), os.Chmod(data, openToAll))
}

// limitSubvolume sets the quota, of which zero is none, and makes it and the subvolume durable.
func limitSubvolume(data string, size int64) error {
	limit := "none"
	if size > 0 {
		limit = strconv.FormatInt(size, 10)
	}
	if _, err := btrfs("qgroup", "limit", limit, data); err != nil {
		return err
	}
	return syncFilesystem(data)
}

// snapshotSubvolume is of one instant, and durable. It looks for subvolumes inside on both sides of that instant.
func snapshotSubvolume(from, to string, readOnly bool) error {
	if err := checkNoneInside(from); err != nil {
		return err
	}
	args := []string{"subvolume", "snapshot", from, to}
	if readOnly {
		args = slices.Insert(args, 2, "-r")
	}
	if _, err := btrfs(args...); err != nil {
		return err
	}
	return checkNoneInside(from)
}

// checkNoneInside refuses a subvolume in which a task has made another, as a snapshot would have that empty.
func checkNoneInside(data string) error {
	inside, err := btrfs("subvolume", "list", "-o", data)
	if first, _, _ := strings.Cut(inside, "\n"); first != "" {
		_, path, _ := strings.Cut(first, " path ")
		return refuse("the volume holds the btrfs subvolume %q, which a snapshot would leave out: make that a plain directory", path)
	}
	return err
}

// removeSubvolume does nothing to anything else. What it cannot remove at once is left to go file by file.
func removeSubvolume(data string) {
	var stat unix.Stat_t
	if unix.Lstat(data, &stat) != nil || stat.Ino != subvolumeInode || !onBtrfs(data) {
		return
	}
	group, _ := quotaGroupOf(data)
	parent := strings.TrimSuffix(data, "/data")
	if _, err := btrfs("subvolume", "delete", data); err == nil && group.id != "" {
		_, _ = btrfs("qgroup", "destroy", group.id, parent) // a kernel that refuses removes it by itself
	}
}

// A quotaGroup holds the bytes that a subvolume refers to, and those that no other does, as of the last commit.
type quotaGroup struct {
	id                    string
	referenced, exclusive int64
}

func quotaGroupOf(data string) (group quotaGroup, _ error) {
	table, err := btrfs("qgroup", "show", "--raw", "-f", data)
	if err != nil {
		return group, err
	}
	for line := range strings.Lines(table) {
		if _, err := fmt.Sscan(line, &group.id, &group.referenced, &group.exclusive); err == nil && strings.HasPrefix(group.id, "0/") {
			return group, nil
		}
	}
	return quotaGroup{}, fmt.Errorf("%s has no btrfs quota group", data)
}

func subvolumeUsage(data string, size int64) (*csi.VolumeUsage, error) {
	group, err := quotaGroupOf(data)
	return &csi.VolumeUsage{Unit: csi.VolumeUsage_BYTES, Total: size, Used: group.referenced, Available: max(size-group.referenced, 0)}, err
}
