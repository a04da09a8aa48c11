package rpc

import "slices"

// Prefer moves the link unless its session is with this server. The server is then
// tried first, if it leads the list that SetServers was last given.
func (l *Link) Prefer(address string) {
	l.mu.Lock()
	there := l.address == address
	l.left = slices.DeleteFunc(l.left, func(left string) bool { return left == address })
	l.mu.Unlock()
	if !there {
		l.Move()
	}
}
