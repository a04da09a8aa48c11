//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type plugin struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedGroupControllerServer
	csi.UnimplementedNodeServer

	config    Config
	folder    *folder
	volumes   catalog[volume]
	snapshots catalog[snapshot]
	groups    catalog[group]
	nodes     catalog[node]
	copies    catalog[copyRequest]
	meter     roomMeter
}

// Serve runs the plugin until ctx ends, and lets calls in flight finish. Mounts
// outlive it, and the next plugin on the same folder takes them over.
func Serve(ctx context.Context, config Config) error {
	p, err := open(ctx, config)
	if err != nil {
		return err
	}
	listener, err := listen(p.config.Endpoint)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(p.intercept))
	csi.RegisterIdentityServer(server, p)
	csi.RegisterControllerServer(server, p)
	csi.RegisterGroupControllerServer(server, p)
	csi.RegisterNodeServer(server, p)

	p.config.Logger.Info("serving volumes", "dir", p.config.Dir, "endpoint", p.config.Endpoint,
		"node", p.config.NodeID, "images", haveLoopDevices())
	if config.Ready != nil {
		config.Ready()
	}
	var chores sync.WaitGroup
	defer chores.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	chores.Go(func() { every(serving, reserveInterval, p.keepReserved) })
	if p.config.OwnDisk != nil {
		chores.Go(func() { every(serving, roomInterval, func(ctx context.Context) { p.measureRoom(ctx, true) }) })
	} else {
		chores.Go(func() { every(serving, copyInterval, func(ctx context.Context) { p.answerCopies(ctx, &chores) }) })
	}
	defer context.AfterFunc(ctx, server.GracefulStop)()
	err = server.Serve(listener)
	server.GracefulStop()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func every(ctx context.Context, interval time.Duration, do func(context.Context)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do(ctx)
		}
	}
}

func open(ctx context.Context, config Config) (*plugin, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &plugin{
		config:    config,
		volumes:   catalog[volume]{dir: filepath.Join(config.Dir, "volumes"), noun: "volume"},
		snapshots: catalog[snapshot]{dir: filepath.Join(config.Dir, "snapshots"), noun: "snapshot"},
		groups:    catalog[group]{dir: filepath.Join(config.Dir, "groups"), noun: "group snapshot"},
		nodes:     catalog[node]{dir: filepath.Join(config.Dir, "nodes"), noun: "node"},
		copies:    catalog[copyRequest]{dir: filepath.Join(config.Dir, "copies"), noun: "copy"},
	}
	p.folder = &folder{
		dir: config.Dir, memory: memory{dir: config.Dir, stateDir: config.StateDir}, fstab: config.fstab,
		volumes: p.volumes, snapshots: p.snapshots, nodes: p.nodes, logger: config.Logger, join: p.join, own: config.OwnDisk != nil,
	}
	if config.OwnDisk != nil {
		return p, nil // whatever ails the folder, the agent has other work
	}
	// A folder that is missing may yet be mounted, and until then Probe says so.
	if err := p.folder.check(ctx); err != nil && status.Code(err) != codes.Unavailable {
		return nil, err
	}
	return p, nil
}

// join starts this node's use of a folder.
func (p *plugin) join(ctx context.Context) error {
	if err := cmp.Or(p.registerNode(ctx), os.MkdirAll(p.copies.dir, 0o700), os.MkdirAll(filepath.Join(p.groups.dir, heldDir), 0o700)); err != nil {
		return err
	}
	return p.thawAbandoned()
}

func (p *plugin) registerNode(ctx context.Context) error {
	id := idFor(p.config.NodeID)
	unlock, err := p.nodes.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.MkdirAll(p.nodes.folder(id), 0o700); err != nil {
		return err
	}
	return p.nodes.put(id, &node{Name: p.config.NodeID, Topology: p.config.Topology, MaxVolumes: p.config.MaxVolumes})
}

// listen replaces a dead plugin's socket, but not a live one's, nor a file.
func listen(socket string) (net.Listener, error) {
	if longest := len(syscall.RawSockaddrUnix{}.Path) - 1; len(socket) > longest {
		return nil, fmt.Errorf("socket path %s is longer than %d bytes", socket, longest)
	}
	if err := os.MkdirAll(filepath.Dir(socket), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", socket); err == nil {
			return nil, errors.Join(fmt.Errorf("another process is serving %s", socket), conn.Close())
		}
		if err := os.Remove(socket); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// intercept gives every error a CSI code. It never logs a request, which may hold secrets.
func (p *plugin) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	reply, err := p.inRightFolder(ctx, req, handle)
	err = coded(err)
	if _, probe := req.(*csi.ProbeRequest); err != nil && !probe { // the folder logs what ails it, once
		p.config.Logger.Warn("call failed", "method", path.Base(info.FullMethod), "error", err)
	}
	return reply, err
}

func coded(err error) error {
	if _, has := status.FromError(err); has {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return status.Error(codes.ResourceExhausted, err.Error())
	}
	return status.Error(codes.Internal, err.Error())
}

// inRightFolder answers a call only if the folder was in its place before it and after it.
func (p *plugin) inRightFolder(ctx context.Context, req any, handle grpc.UnaryHandler) (any, error) {
	switch req.(type) {
	case *csi.ProbeRequest, *csi.GetPluginInfoRequest, *csi.GetPluginCapabilitiesRequest, *csi.ControllerGetCapabilitiesRequest,
		*csi.GroupControllerGetCapabilitiesRequest, *csi.NodeGetCapabilitiesRequest, *csi.NodeGetInfoRequest, *csi.NodeUnpublishVolumeRequest:
		return handle(ctx, req)
	}
	if err := p.folder.check(ctx); err != nil {
		return nil, err
	}
	reply, err := handle(ctx, req)
	if err := p.folder.check(ctx); err != nil {
		return nil, err
	}
	return reply, err
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func missing(field string) error { return invalid("%s is required", field) }

func refuse(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}

func isNotFound(err error) bool { return status.Code(err) == codes.NotFound }
