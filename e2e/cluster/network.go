//go:build linux

package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// network carries RPC between hosts. Servers, and clients to their peers, advertise its proxies, so no agent
// can learn a way round them.
type network struct {
	hosts   func() []*Host
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	// ports holds each host's proxy, or the deafPort in its place.
	ports    map[*Host]io.Closer
	cut      map[*Host]cut
	triggers map[*Host]func() bool
}

// A cut says whom a host cannot reach.
type cut int

const (
	fromNobody cut = iota
	fromServers
	fromAll
)

func (c cut) hides(other *Host) bool { return c == fromAll || c == fromServers && other.IsServer }

func newNetwork(hosts func() []*Host) *network {
	n := &network{hosts: hosts, ports: map[*Host]io.Closer{}, cut: map[*Host]cut{}, triggers: map[*Host]func() bool{}}
	n.changed = sync.NewCond(&n.mu)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// CutOff stops all RPC to and from the host. Its peers see silence, not a reset.
// It still reaches its storage, and its HTTP port still answers.
func (h *Host) CutOff() { h.cluster.network.set(h, fromAll, nil) }

// CutOffFromServers is CutOff, but the host and the clients still reach each other.
func (h *Host) CutOffFromServers() { h.cluster.network.set(h, fromServers, nil) }

// Reconnect undoes each kind of cut, and delivers what was held back.
func (h *Host) Reconnect() { h.cluster.network.set(h, fromNobody, nil) }

// CutOffWhen asks condition before each piece of RPC that the host sends, and
// cuts it off once that is true. So nothing that the host does after reaching
// the condition gets out, however short the moment is.
func (h *Host) CutOffWhen(condition func() bool) { h.cluster.network.set(h, fromNobody, condition) }

// IsCutOff reports whether the host is cut off now.
func (h *Host) IsCutOff() bool { return h.cluster.network.isCut(h) }

func (n *network) set(h *Host, from cut, trigger func() bool) {
	if !h.cluster.options.Proxied {
		panic("cutting a host off needs Options.Proxied")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[h], n.triggers[h] = from, trigger
	n.changed.Broadcast()
}

func (n *network) isCut(h *Host) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cut[h] != fromNobody
}

func (n *network) close() {
	n.cancel()
	n.mu.Lock()
	for _, port := range n.ports {
		_ = port.Close() // nothing was written to it
	}
	clear(n.ports)
	n.changed.Broadcast()
	n.mu.Unlock()
	n.running.Wait()
}

func (n *network) proxy(server *Host) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ports[server] != nil {
		return nil
	}
	listener, err := net.Listen("tcp", server.address(proxyPort))
	if err != nil {
		return err
	}
	n.ports[server] = listener
	n.running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.link(near, server) })
		}
	})
	return nil
}

func (n *network) link(near net.Conn, server *Host) {
	defer near.Close()
	caller := n.caller(near)
	if caller == nil {
		return // it could not be cut off, so it has to dial again
	}
	port := peerPort
	if server.IsServer {
		port = rpcPort
	}
	far, err := net.Dial("tcp", server.address(port))
	if err != nil {
		return
	}
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer context.AfterFunc(n.ctx, hangUp)()
	var directions sync.WaitGroup
	directions.Go(func() { n.copyUnlessCut(far, near, server, caller); hangUp() })
	directions.Go(func() { n.copyUnlessCut(near, far, caller, server); hangUp() })
	directions.Wait()
}

// copyUnlessCut holds data back while either end is cut off, and drops it if the sender
// has lost power meanwhile.
func (n *network) copyUnlessCut(to, from net.Conn, receiver, sender *Host) {
	life := sender.powerCuts.Load()
	buffer := make([]byte, 32<<10)
	for {
		size, err := from.Read(buffer)
		n.mu.Lock()
		trigger := n.triggers[sender]
		n.mu.Unlock()
		fired := trigger != nil && trigger()

		n.mu.Lock()
		if fired && n.triggers[sender] != nil {
			n.cut[sender], n.triggers[sender] = fromAll, nil
		}
		for (n.cut[sender].hides(receiver) || n.cut[receiver].hides(sender)) && n.ctx.Err() == nil {
			n.changed.Wait()
		}
		n.mu.Unlock()
		if sender.powerCuts.Load() != life {
			return
		}
		if _, writeErr := to.Write(buffer[:size]); err != nil || writeErr != nil {
			return
		}
	}
}

// caller finds the agent that dialled, by its socket: on loopback, every
// connection comes from the same address.
func (n *network) caller(conn net.Conn) *Host {
	inode, err := peerInode(conn)
	if err != nil {
		return nil
	}
	return n.owner(fmt.Sprintf("socket:[%d]", inode))
}

func (n *network) owner(socket string) *Host {
	for _, h := range n.hosts() {
		_, agent := h.proc()
		files, _ := filepath.Glob(filepath.Join(agent, "fd", "*"))
		for _, file := range files {
			if target, _ := os.Readlink(file); target == socket {
				return h
			}
		}
	}
	return nil
}
