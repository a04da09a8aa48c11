package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/moby/sys/user"

	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
)

// maxAccountFile bounds what is read of an image's /etc/passwd and /etc/group.
const maxAccountFile = 4 << 20

// keepInMounts is for the paths that an image declares with VOLUME. The daemon covers each
// with an anonymous volume, even inside another mount, unless that very path is mounted.
func (p *plan) keepInMounts(declared []string) {
	for _, path := range declared {
		path = filepath.Join("/", path)
		var nearest *bind
		for i, b := range p.Binds {
			if _, inside := supervised.Beneath(b.Target, path); inside && (nearest == nil || len(b.Target) > len(nearest.Target)) {
				nearest = &p.Binds[i]
			}
		}
		if nearest == nil || slices.ContainsFunc(p.Host.Mounts, func(other mount.Mount) bool {
			target := filepath.Join("/", other.Target)
			_, inside := supervised.Beneath(target, path)
			return inside && len(target) >= len(nearest.Target)
		}) {
			continue
		}
		rest, _ := supervised.Beneath(nearest.Target, path)
		// Nothing that is written can be meant for a read-only folder of the host.
		if rest != "." && (nearest.Volume || !nearest.ReadOnly) && !slices.Contains(nearest.Declared, rest) {
			nearest.Declared = append(nearest.Declared, rest)
		}
	}
}

// bindDeclared mounts one of outer's Declared folders, and returns the bind for it.
func (w *supervisedContainer) bindDeclared(ctx context.Context, outer bind, folder, point string) (bind, error) {
	b := bind{
		Source: outer.Source, SubPath: folder, Target: filepath.Join(outer.Target, folder),
		ReadOnly: outer.ReadOnly, Propagation: outer.Propagation, Label: outer.Label, Restricted: outer.Restricted, Create: !outer.ReadOnly,
	}
	if outer.Create {
		if err := os.MkdirAll(outer.Source, 0o755); err != nil {
			return b, err
		}
	}
	_, err := os.Lstat(filepath.Join(b.Source, folder))
	missing := errors.Is(err, fs.ErrNotExist)
	if missing && b.ReadOnly {
		return b, fmt.Errorf("the read-only mount at %s has no folder %s", outer.Target, folder)
	}
	if b, err = w.pinPart(b, point); err != nil || b.ReadOnly || !missing && !isUnusedMountPoint(b.Source) {
		return b, err
	}
	uid, gid, err := w.writerOf(ctx, b.Target)
	if err == nil && uid != 0 {
		_ = os.Chown(b.Source, uid, gid) // a file server may forbid it
	}
	return b, err
}

// isUnusedMountPoint is true of what the daemon leaves under an anonymous volume.
func isUnusedMountPoint(path string) bool {
	folder, err := os.Open(path)
	if err != nil {
		return false
	}
	defer folder.Close()
	info, err := folder.Stat()
	if err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 {
		return false
	}
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// writerOf returns the container's user or, if that is root, whom the image gives the
// folder to. It reads the image through a container that is never started, and whose
// name is the task's, so that it is removed like any other if the supervisor dies.
func (w *supervisedContainer) writerOf(ctx context.Context, folder string) (uid, gid int, err error) {
	id, err := w.create(ctx, &container.Config{Image: w.Config.Image, Cmd: []string{"none"}, Labels: w.Config.Labels}, &container.HostConfig{NetworkMode: "none"})
	if err != nil {
		return 0, 0, fmt.Errorf("look into the image: %w", err)
	}
	defer func() { err = errors.Join(err, w.Daemon.remove(ctx, id)) }()
	header, _, folderErr := w.readImage(ctx, id, folder)
	_, passwd, passwdErr := w.readImage(ctx, id, "/etc/passwd")
	_, groups, groupsErr := w.readImage(ctx, id, "/etc/group")
	if err := errors.Join(folderErr, passwdErr, groupsErr); err != nil {
		return 0, 0, fmt.Errorf("look into the image: %w", err)
	}
	// It is for the daemon to refuse a user that is not known.
	account, unknown := user.GetExecUser(cmp.Or(w.Config.User, w.ImageUser), nil, bytes.NewReader(passwd), bytes.NewReader(groups))
	if unknown == nil && account.Uid != 0 {
		return account.Uid, account.Gid, nil
	}
	return header.Uid, header.Gid, nil
}

// readImage returns zero values for a path that does not exist.
func (w *supervisedContainer) readImage(ctx context.Context, id, path string) (*tar.Header, []byte, error) {
	copied, err := w.api.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: path})
	if errdefs.IsNotFound(err) {
		return &tar.Header{}, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer copied.Content.Close()
	archive := tar.NewReader(copied.Content)
	header, err := archive.Next()
	if err != nil {
		return nil, nil, err
	}
	content, err := io.ReadAll(io.LimitReader(archive, maxAccountFile))
	return header, content, err
}
