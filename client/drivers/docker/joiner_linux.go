package docker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/netns"
)

// Docker lets a container into no network namespace but that of another container. So a joiner, which
// is the agent's binary in an empty image, enters the allocation's, and stays until the task has followed.
const (
	joinerProgram, joinerNetwork = "/pannier-joiner", "/network"
	joinerImage                  = "pannier.invalid/empty:1"
	joinerReady                  = "ready"
	// joinerFile holds its name, from before it can exist until it is removed.
	joinerFile = "joiner"
)

func init() {
	if len(os.Args) != 1 || os.Args[0] != joinerProgram {
		return
	}
	// This is the first thread, whose namespace is the one that others join.
	if err := netns.Enter(joinerNetwork); err != nil {
		fmt.Println(err)
		unix.Exit(1)
	}
	fmt.Println(joinerReady)
	_, _ = io.Copy(io.Discard, os.Stdin) // which stays open
	unix.Exit(0)
}

// joinNetwork puts the task in its allocation's network, unless it names another. It returns the joiner that this takes, or nil.
func (p *plan) joinNetwork(network drivers.Network, direct bool) *client.ContainerCreateOptions {
	if network.Namespace == "" || p.Host.NetworkMode != "" {
		return nil
	}
	p.Config.ExposedPorts, p.Host.PortBindings = nil, nil // the group's are mapped already
	if p.Config.Hostname = cmp.Or(p.Config.Hostname, network.Hostname, "task-"+p.Name[len(p.Name)-6:]); network.Address != "" {
		p.Host.ExtraHosts = append(p.Host.ExtraHosts, p.Config.Hostname+":"+network.Address)
	}
	if direct {
		p.Host.NetworkMode = container.NetworkMode("ns:" + network.Namespace)
		return nil
	}
	// The task gets its name, its hosts and its resolver from the joiner too.
	joiner := &client.ContainerCreateOptions{
		Name:   p.Name + "-joiner",
		Config: &container.Config{Image: joinerImage, Entrypoint: []string{joinerProgram}, Hostname: p.Config.Hostname, Labels: p.Config.Labels, OpenStdin: true, Tty: true},
		HostConfig: &container.HostConfig{
			NetworkMode: "none", UsernsMode: "host", CapDrop: []string{allCapabilities}, CapAdd: []string{"SYS_ADMIN"}, SecurityOpt: []string{"label=disable"},
			DNS: p.Host.DNS, DNSSearch: p.Host.DNSSearch, DNSOptions: p.Host.DNSOptions, ExtraHosts: p.Host.ExtraHosts, LogConfig: container.LogConfig{Type: "none"},
			Mounts: []mount.Mount{{Type: mount.TypeBind, Source: network.Namespace, Target: joinerNetwork}},
		},
	}
	p.Config.Hostname, p.Host.DNS, p.Host.DNSSearch, p.Host.DNSOptions, p.Host.ExtraHosts = "", nil, nil, nil, nil
	p.Host.NetworkMode = container.NetworkMode(joinPrefix + joiner.Name)
	return joiner
}

// programMounts show the agent's binary and, in case that is linked with it, the C library.
func programMounts() ([]mount.Mount, error) {
	program, err := os.Executable()
	mounts := []mount.Mount{{Type: mount.TypeBind, Source: program, Target: joinerProgram, ReadOnly: true}}
	for _, dir := range []string{"/lib", "/lib64", "/usr/lib"} {
		if _, err := os.Stat(dir); err == nil {
			mounts = append(mounts, mount.Mount{Type: mount.TypeBind, Source: dir, Target: dir, ReadOnly: true})
		}
	}
	return mounts, err
}

// startJoiner returns once that is in the allocation's network.
func (t *task) startJoiner(ctx context.Context, joiner *client.ContainerCreateOptions) error {
	api, err := t.daemon.connect()
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	mounts, err := programMounts()
	joiner.HostConfig.Mounts = append(joiner.HostConfig.Mounts, mounts...)
	if err = cmp.Or(err, os.WriteFile(filepath.Join(t.stateDir, joinerFile), []byte(joiner.Name), 0o600), ensureEmptyImage(ctx, api)); err != nil {
		return err
	}
	if _, err := t.daemon.create(ctx, api, *joiner); err != nil {
		return err
	}
	output, err := api.ContainerAttach(ctx, joiner.Name, client.ContainerAttachOptions{Stream: true, Stdout: true})
	if err != nil {
		return err
	}
	defer output.Close()
	defer context.AfterFunc(ctx, output.Close)()
	if _, err := api.ContainerStart(ctx, joiner.Name, client.ContainerStartOptions{}); err != nil {
		return err
	}
	if said, _ := bufio.NewReader(output.Reader).ReadString('\n'); strings.TrimSpace(said) != joinerReady {
		return fmt.Errorf("container %s says %q", joiner.Name, said)
	}
	return nil
}

func ensureEmptyImage(ctx context.Context, api *client.Client) error {
	if _, err := api.ImageInspect(ctx, joinerImage); !errdefs.IsNotFound(err) {
		return err
	}
	const emptyArchive = 1024 // zero bytes
	result, err := api.ImageImport(ctx, client.ImageImportSource{Source: bytes.NewReader(make([]byte, emptyArchive)), SourceName: "-"}, joinerImage, client.ImageImportOptions{})
	if err != nil {
		return err
	}
	defer result.Close()
	_, err = io.Copy(io.Discard, result)
	return err
}

func (t *task) removeJoiner(ctx context.Context) error {
	record := filepath.Join(t.stateDir, joinerFile)
	name, err := os.ReadFile(record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if len(name) > 0 {
		err = t.daemon.remove(ctx, string(name))
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(record)
}
