//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	instantPlugin structs.PluginID = "instant"
	hungPlugin    structs.PluginID = "hung"
	// retryPause is how soon a node tries again while the servers elect a leader.
	retryPause = 50 * time.Millisecond
	// pingTimeout is a real client's.
	pingTimeout = 1500 * time.Millisecond
)

// node does as a client does over RPC, but its tasks and mounts take no time.
type node struct {
	fleet    *fleet
	identity wire.Identity
	link     *rpc.Link
	stop     context.CancelFunc
	loops    sync.WaitGroup
}

func (f *fleet) startNode(ctx context.Context, number int) (*node, error) {
	n := &node{fleet: f, identity: wire.Identity{Node: structs.NodeID(uuid.NewString()), Secret: uuid.NewString()}}
	mux := &rpc.Mux{}
	wire.Controller.Handle(mux, f.control)
	n.link = rpc.NewLink(rpc.LinkConfig{Servers: f.servers, Mux: mux, PingTimeout: pingTimeout, Logger: hclog.NewNullLogger()})
	reply, err := wire.Register.Call(ctx, n.link, n.registration(number))
	if err != nil {
		n.link.Close()
		return nil, err
	}
	n.link.SetServers(reply.Servers)
	n.link.Prefer(reply.Servers[0])
	ctx, n.stop = context.WithCancel(ctx)
	n.loops.Go(func() { n.heartbeat(ctx, number, reply) })
	n.loops.Go(func() { n.follow(ctx) })
	n.loops.Go(func() { wire.WatchLeader(ctx, n.link, n.identity.Node) })
	return n, nil
}

func (n *node) close() {
	n.stop()
	n.link.Close()
	n.loops.Wait()
}

// registration gives every node the node plugin, and the first the controllers.
func (n *node) registration(number int) *wire.RegisterRequest {
	name := fmt.Sprint("node-", number)
	r := &wire.RegisterRequest{Identity: n.identity, Info: structs.NodeInfo{
		Name: name, Datacenter: "dc1", Pool: "default", Address: "127.0.0.1",
		Total:   structs.NodeResources{CPU: 1 << 20, MemoryMB: 1 << 20, DiskMB: 1 << 30},
		Drivers: map[string]structs.DriverInfo{workload.DriverExec: {Detected: true, Healthy: true}},
	}}
	r.Plugins = append(r.Plugins, &structs.PluginInstance{
		Plugin: instantPlugin, Role: structs.PluginNode, Healthy: true,
		NodeInfo: &structs.NodePluginInfo{ExternalNodeID: name, NeedsController: true},
	})
	for _, plugin := range []structs.PluginID{instantPlugin, hungPlugin} {
		if number == 0 {
			r.Plugins = append(r.Plugins, &structs.PluginInstance{
				Plugin: plugin, Role: structs.PluginController, Healthy: true,
				Controller: &structs.ControllerInfo{CreateDelete: true, Attach: true},
			})
		}
	}
	return r
}

func (n *node) heartbeat(ctx context.Context, number int, last *wire.HeartbeatReply) {
	// Real nodes do not start at the same moment.
	wait := last.TTL / 2 * time.Duration(number*617%maxNodes) / maxNodes
	for pause(ctx, wait) {
		began := time.Now()
		reply, err := wire.Heartbeat.Call(ctx, n.link, &wire.HeartbeatRequest{Identity: n.identity})
		if err == nil && reply.Register {
			reply, err = wire.Register.Call(ctx, n.link, n.registration(number))
		}
		if ctx.Err() == nil {
			n.fleet.noteHeartbeat(time.Since(began))
		}
		if wait = retryPause; err == nil {
			n.link.SetServers(reply.Servers)
			if reply.Servers[0] != last.Servers[0] {
				n.link.Prefer(reply.Servers[0])
			}
			wait, last = time.Until(wire.NextHeartbeat(began, reply.TTL/2)), reply
		}
	}
}

func (n *node) follow(ctx context.Context) {
	for cursor := ""; ctx.Err() == nil; {
		reply, err := wire.Sync.Call(ctx, n.link, &wire.SyncRequest{Identity: n.identity, Cursor: cursor})
		if err == nil {
			cursor = reply.Cursor
			err = n.act(ctx, reply)
		}
		if err != nil {
			cursor = ""
			pause(ctx, retryPause)
		}
	}
}

// act reports each allocation as running once its one claim is ready, and as ended once it is stopped.
func (n *node) act(ctx context.Context, changes *wire.SyncReply) error {
	report := &wire.ReportRequest{Identity: n.identity}
	var started []string
	for _, alloc := range changes.Allocs {
		if alloc.Stopped {
			report.Allocs = append(report.Allocs, workload.AllocUpdate{ID: alloc.ID, Status: workload.AllocComplete})
		}
	}
	for _, order := range changes.Claims {
		switch claim := order.Claim; {
		case claim.State == structs.ClaimUnpublishing:
			report.Claims = append(report.Claims, structs.ClaimReport{Claim: claim.Key(), Step: structs.StepNodeUnpublish})
		case claim.Ready && !claim.Mounted:
			report.Claims = append(report.Claims, structs.ClaimReport{Claim: claim.Key(), Step: structs.StepNodePublish})
			report.Allocs = append(report.Allocs, workload.AllocUpdate{ID: claim.Alloc, Status: workload.AllocRunning})
			started = append(started, claim.Job)
		}
	}
	if len(report.Allocs)+len(report.Claims) == 0 {
		return nil
	}
	if _, err := wire.Report.Call(ctx, n.link, report); err != nil {
		return err
	}
	for _, job := range started {
		n.fleet.count(startsOf(job))
	}
	return nil
}

// pause reports whether the time passed before the context ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
