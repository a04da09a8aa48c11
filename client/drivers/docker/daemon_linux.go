package docker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
)

const (
	// briefTimeout bounds a call that the daemon answers from memory.
	briefTimeout = 5 * time.Second
	// callTimeout bounds one that touches its disk.
	callTimeout = time.Minute
	retryPause  = 250 * time.Millisecond
)

// daemon says how to reach Docker.
type daemon struct{ Host, Cert, Key, CA string }

func daemonOf(config drivers.DockerConfig) daemon {
	host := cmp.Or(config.Endpoint, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
	return daemon{host, config.TLSCert, config.TLSKey, config.TLSCA}
}

// connect returns a client that agrees on an API version at its first call.
func (d daemon) connect() (*client.Client, error) {
	options := []client.Opt{client.WithHost(d.Host)}
	if d.Cert != "" || d.CA != "" {
		options = append(options, client.WithTLSClientConfig(d.CA, d.Cert, d.Key))
	}
	api, err := client.New(options...)
	if err != nil {
		return nil, fmt.Errorf("docker endpoint %s: %w", d.Host, err)
	}
	return api, nil
}

func (d daemon) create(ctx context.Context, api *client.Client, options client.ContainerCreateOptions) (string, error) {
	created, err := api.ContainerCreate(ctx, options)
	if errdefs.IsConflict(err) {
		// The name is this task's alone, so a power cut took the record of an earlier run.
		if err = d.remove(ctx, options.Name); err == nil {
			created, err = api.ContainerCreate(ctx, options)
		}
	}
	return created.ID, err
}

// remove returns nil once the container is known to be gone.
func (d daemon) remove(ctx context.Context, container string) error {
	api, err := d.connect()
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Podman's removal would first wait out the container's stop timeout. The removal reports what is wrong.
	_, _ = api.ContainerKill(ctx, container, client.ContainerKillOptions{Signal: "KILL"})
	for {
		_, err := api.ContainerRemove(ctx, container, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		// A conflict is a removal that is under way.
		if !errdefs.IsConflict(err) || !pause(ctx) {
			return fmt.Errorf("remove container %s: %w", container, err)
		}
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

// checkSees guards against a daemon in another mount namespace, which would give
// the task the bare folder under a volume. Where it cannot tell, it passes.
func (d daemon) checkSees(path string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	seen, known := d.sees(path)
	blind := known && !seen || !known && userns.RunningInUserNS() && isMountPoint(path)
	if blind {
		return fmt.Errorf("the Docker daemon cannot see the agent's mount at %s: run the agent as root, in the daemon's mount namespace", path)
	}
	return nil
}

// sees reports whether a path leads the daemon to the same file. That is known only if its process is in sight.
func (d daemon) sees(path string) (seen, known bool) {
	root := fmt.Sprintf("/proc/%d/root", d.pid())
	if _, err := os.Stat(root); err != nil {
		return false, false
	}
	ours, ourErr := os.Stat(path)
	// A link on the way may lead back into this process's view, and pass.
	theirs, theirErr := os.Stat(root + path)
	return ourErr == nil && theirErr == nil && os.SameFile(ours, theirs), true
}

// keepsReadOnly reports whether a read-only mount stays so if it is bound as a writable one. Podman remounts it.
func (d daemon) keepsReadOnly(ctx context.Context) (bool, error) {
	api, err := d.connect()
	if err != nil {
		return false, err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	version, err := api.ServerVersion(ctx, client.ServerVersionOptions{})
	return err == nil && len(version.Components) > 0 && version.Components[0].Name == "Engine", err
}

// pid returns 0 if the daemon is not a process that this one can see.
func (d daemon) pid() (pid int32) {
	path, local := strings.CutPrefix(d.Host, "unix://")
	if !local {
		return 0
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return 0
	}
	defer conn.Close()
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // fails only if closed
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = peer.Pid
			}
		})
	}
	return pid
}

func isMountPoint(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
