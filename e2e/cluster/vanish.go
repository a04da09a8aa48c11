//go:build linux

package cluster

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// Vanish is a power cut as other machines see it: connections to the host fall silent, and new ones get no answer,
// where after PowerOff they would be refused. It is for good, and needs Options.Proxied.
func (h *Host) Vanish() error {
	h.CutOff()
	h.PowerOff()
	n := h.cluster.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.ports[h].Close(); err != nil {
		return err
	}
	port, err := listenDeaf(netip.MustParseAddrPort(h.address(proxyPort)))
	n.ports[h] = port
	return err
}

// A deafPort is a listener, and the connection that fills its queue. The kernel drops each further attempt.
type deafPort []int

func listenDeaf(address netip.AddrPort) (port deafPort, err error) {
	for range 2 {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return port, os.NewSyscallError("socket", err)
		}
		port = append(port, fd)
	}
	listener, filler, at := port[0], port[1], &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	if err := unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return port, os.NewSyscallError("setsockopt", err)
	}
	// A child that is between its fork and its exec holds the listener that was just closed.
	if err := Await(context.Background(), address.String()+" to be free", func() error { return unix.Bind(listener, at) }); err != nil {
		return port, err
	}
	if err := unix.Listen(listener, 0); err != nil {
		return port, os.NewSyscallError("listen", err)
	}
	if err := unix.Connect(filler, at); !errors.Is(err, unix.EINPROGRESS) {
		return port, os.NewSyscallError("connect", err)
	}
	return port, nil
}

func (p deafPort) Close() (err error) {
	for _, fd := range p {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}
