// Package links holds the connections between servers, and keeps other callers from the methods that they carry.
package links

import (
	"slices"
	"sync"

	"github.com/pannier-io/pannier/internal/rpc"
)

// Contact is another server in the Raft configuration, as it last greeted.
type Contact struct {
	ID, Address, KeysSum string
	Voter                bool
}

// Pool holds one link for each server that this one calls, by address.
type Pool struct {
	config rpc.LinkConfig

	mu     sync.Mutex
	open   map[string]*rpc.Link
	closed bool
}

// NewPool returns a pool whose links have the config, each with its own address.
func NewPool(config rpc.LinkConfig) *Pool {
	return &Pool{config: config, open: map[string]*rpc.Link{}}
}

// To returns the link to a server.
func (l *Pool) To(address string) *rpc.Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	if link := l.open[address]; link != nil {
		return link
	}
	config := l.config
	config.Servers = []string{address}
	link := rpc.NewLink(config)
	if l.closed {
		link.Close()
	}
	l.open[address] = link
	return link
}

// KeepOnly closes the links to all other addresses.
func (l *Pool) KeepOnly(addresses []string) {
	var unwanted []*rpc.Link
	l.mu.Lock()
	for address, link := range l.open {
		if !slices.Contains(addresses, address) {
			unwanted = append(unwanted, link)
			delete(l.open, address)
		}
	}
	l.mu.Unlock()
	for _, link := range unwanted {
		link.Close()
	}
}

// Close ends every link, and all later ones.
func (l *Pool) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.KeepOnly(nil)
}
