package nomad

import (
	"slices"
	"sync"

	"github.com/pannier-io/pannier/internal/rpc"
)

// links holds one link for each server that this one calls, by address.
type links struct {
	config rpc.LinkConfig

	mu     sync.Mutex
	open   map[string]*rpc.Link
	closed bool
}

func newLinks(config rpc.LinkConfig) *links {
	return &links{config: config, open: map[string]*rpc.Link{}}
}

func (l *links) to(address string) *rpc.Link {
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

// keepOnly closes the links to all other addresses.
func (l *links) keepOnly(addresses []string) {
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

func (l *links) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.keepOnly(nil)
}
