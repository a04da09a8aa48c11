package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// MaxVolumes is the number of files that Linux passes in one message.
const MaxVolumes = 253

// connection is a socket to an agent, whose messages may come with files.
type connection struct {
	socket  *os.File
	decoder *json.Decoder
	files   []int // all that came with the messages so far
}

func newConnection(fd int) *connection {
	c := &connection{socket: os.NewFile(uintptr(fd), "agent")}
	c.decoder = json.NewDecoder(c)
	return c
}

func (c *connection) Read(data []byte) (int, error) {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	control := make([]byte, unix.CmsgSpace(4*MaxVolumes))
	var n, controlSize int
	if closed := raw.Read(func(fd uintptr) bool {
		n, controlSize, _, _, err = unix.Recvmsg(int(fd), data, control, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	}); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		files, _ := unix.ParseUnixRights(&message) // the workload counts them
		c.files = append(c.files, files...)
	}
	return n, err
}

func (c *connection) receive(message any) error {
	if err := c.decoder.Decode(message); err != nil {
		return fmt.Errorf("wait for the agent's orders: %w", err)
	}
	return nil
}

// answer reports a step's outcome, and returns it unless the report fails.
func (c *connection) answer(outcome error) error {
	return errors.Join(outcome, json.NewEncoder(c.socket).Encode(replyFor(outcome)))
}

func (c *connection) send(reply Reply) {
	_ = json.NewEncoder(c.socket).Encode(reply) // the agent may have hung up
}

func replyFor(err error) Reply {
	if err == nil {
		return Reply{}
	}
	return Reply{Error: err.Error(), LeaseExpired: errors.Is(err, errLeaseExpired)}
}

func (s *supervisor) serve() {
	for {
		fd, _, err := unix.Accept4(listenerFD, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err == nil {
			go s.handle(newConnection(fd))
		} else if !errors.Is(err, unix.EINTR) {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (s *supervisor) handle(conn *connection) {
	defer conn.socket.Close()
	var request Request
	switch {
	case conn.receive(&request) != nil:
		closeAll(conn.takeStreams())
	case request.Op == OpWait:
		s.keepWaiting(conn.socket)
	case request.Op == OpExec:
		s.exec(conn, request.Command)
	case request.Op == OpCheckPause || request.Op == OpPause || request.Op == OpResume:
		conn.send(s.servePause(request))
	default:
		conn.send(replyFor(s.perform(request)))
	}
}

// keepWaiting holds a connection for finish to answer, until the caller hangs up.
func (s *supervisor) keepWaiting(conn *os.File) {
	s.mu.Lock()
	s.waiters[conn] = true
	s.mu.Unlock()

	_, _ = io.ReadAll(conn)

	s.mu.Lock()
	delete(s.waiters, conn)
	s.mu.Unlock()
}

func (s *supervisor) perform(request Request) error {
	switch request.Op {
	case OpStop:
		if now := BootClock(); !s.lease.expired(now) { // or else it is stopping already, in its turn
			go s.stop(now + s.setup.KillTimeout)
		}
	case OpKill:
		_ = unix.Shutdown(parentFD, unix.SHUT_RD) // ends a wait for the Launch
		go s.kill()
	case OpSignal:
		return s.workload.Signal(request.Signal)
	case OpRenew:
		return s.lease.renew(BootClock(), request.Deadline)
	case OpCut:
		cuts, err := s.lease.cut(BootClock(), request.Deadline)
		if cuts > 0 {
			go s.enforceLease(cuts) // the last one sleeps until the old deadline
		}
		return err
	default:
		return fmt.Errorf("the task's supervisor is too old for %q: restart the task", request.Op)
	}
	return nil
}
