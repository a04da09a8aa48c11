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

// parent is the socket to the agent that started this supervisor.
type parent struct {
	socket  *os.File
	decoder *json.Decoder
	files   []int // all that came with the messages so far
}

func newParent() *parent {
	p := &parent{socket: os.NewFile(parentFD, "agent")}
	p.decoder = json.NewDecoder(p)
	return p
}

func (p *parent) Read(data []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4*MaxVolumes))
	n, controlSize, _, _, err := unix.Recvmsg(parentFD, data, control, unix.MSG_CMSG_CLOEXEC)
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
		p.files = append(p.files, files...)
	}
	return n, err
}

func (p *parent) receive(message any) error {
	if err := p.decoder.Decode(message); err != nil {
		return fmt.Errorf("wait for the agent's orders: %w", err)
	}
	return nil
}

// answer reports a step's outcome, and returns it unless the report fails.
func (p *parent) answer(outcome error) error {
	return errors.Join(outcome, json.NewEncoder(p.socket).Encode(replyFor(outcome)))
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
			go s.handle(os.NewFile(uintptr(fd), "control"))
		} else if !errors.Is(err, unix.EINTR) {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (s *supervisor) handle(conn *os.File) {
	defer conn.Close()
	var request Request
	if json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	if request.Op == OpWait {
		s.keepWaiting(conn)
		return
	}
	_ = json.NewEncoder(conn).Encode(replyFor(s.obey(request))) // the caller may have hung up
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

func (s *supervisor) obey(request Request) error {
	switch request.Op {
	case OpStop:
		go s.stop(BootClock())
	case OpKill:
		_ = unix.Shutdown(parentFD, unix.SHUT_RD) // ends a wait for the Launch
		go s.kill()
	case OpSignal:
		return s.workload.Signal(request.Signal)
	case OpRenew:
		return s.lease.renew(BootClock(), request.Deadline)
	default:
		return fmt.Errorf("the task's supervisor is too old for %q: restart the task", request.Op)
	}
	return nil
}
