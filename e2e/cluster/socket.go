//go:build linux

package cluster

import (
	"encoding/binary"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's inet_diag_req_v2 and inet_diag_msg, each after its netlink header.
const (
	diagRequestSize = unix.SizeofNlMsghdr + 56
	diagStates      = unix.SizeofNlMsghdr + 4
	diagSocketID    = unix.SizeofNlMsghdr + 8
	diagInode       = unix.SizeofNlMsghdr + 68
)

// peerInode asks the kernel for the socket at the other end of a loopback
// connection. /proc/net/tcp would not do: it skips rows while others come and go.
func peerInode(conn net.Conn) (uint32, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()

	from, to := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	request := make([]byte, diagRequestSize)
	binary.NativeEndian.PutUint32(request, diagRequestSize)
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST)
	request[unix.SizeofNlMsghdr], request[unix.SizeofNlMsghdr+1] = unix.AF_INET, unix.IPPROTO_TCP
	binary.NativeEndian.PutUint32(request[diagStates:], ^uint32(0))
	id := request[diagSocketID:]
	binary.BigEndian.PutUint16(id, uint16(from.Port))
	binary.BigEndian.PutUint16(id[2:], uint16(to.Port))
	copy(id[4:], from.IP.To4())
	copy(id[20:], to.IP.To4())
	binary.NativeEndian.PutUint64(id[40:], ^uint64(0)) // no cookie
	if err := unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return 0, err
	}

	reply := make([]byte, 4096)
	size, err := unix.Read(fd, reply)
	if err != nil || size < diagInode+4 || binary.NativeEndian.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return 0, errors.Join(err, errors.New("the kernel does not know the socket"))
	}
	return binary.NativeEndian.Uint32(reply[diagInode:]), nil
}
