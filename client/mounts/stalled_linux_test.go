package mounts

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/workload"
)

// fuseServer serves an empty folder. While it stalls it reads requests and answers none, which leaves their callers unkillable.
type fuseServer struct {
	stalls atomic.Bool
	// taken has a value for each request that it has left unanswered.
	taken chan struct{}
}

func mountFUSE(t *testing.T, path string) *fuseServer {
	testenv.RequireMounts(t)
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Skip("no FUSE:", err)
	}
	must.NoError(t, unix.Mount("stalls", path, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", fd)))
	device, server := os.NewFile(uintptr(fd), "fuse"), &fuseServer{taken: make(chan struct{}, 100)}
	var serving sync.WaitGroup
	serving.Go(func() { server.serve(device) })
	t.Cleanup(func() {
		_ = device.Close()
		serving.Wait()
		_ = unix.Unmount(path, unix.MNT_DETACH)
	})
	return server
}

func (s *fuseServer) serve(device *os.File) {
	const getattr, statfs, initialize, interrupt = 3, 17, 26, 36
	order, request := binary.NativeEndian, make([]byte, 1<<17)
	for {
		if _, err := device.Read(request); err != nil {
			return
		}
		var body []byte
		var errno unix.Errno
		switch opcode := order.Uint32(request[4:]); {
		case opcode == initialize:
			body = make([]byte, 24)
			order.PutUint32(body, 7)
			order.PutUint32(body[4:], 22)
		case opcode == interrupt:
			continue
		case s.stalls.Load():
			s.taken <- struct{}{}
			continue
		case opcode == getattr:
			body = make([]byte, 104)
			order.PutUint32(body[76:], unix.S_IFDIR|0o755)
		case opcode == statfs:
			body = make([]byte, 80)
		default:
			errno = unix.ENOSYS
		}
		header := order.AppendUint32(order.AppendUint32(nil, uint32(16+len(body))), -uint32(errno))
		_, _ = device.Write(append(append(header, request[8:16]...), body...)) // its caller may have gone
	}
}

func realKernel(t *testing.T) kernel {
	k := newKernel(context.Background(), Config{})
	t.Cleanup(k.helper.close)
	return k
}

func (k kernel) probeOne(path string) error {
	table, err := k.Table()
	return errors.Join(err, k.Probe(k.ctx, table, path)[0])
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.ErrorFunc(condition), wait.Timeout(30*time.Second), wait.Gap(10*time.Millisecond)))
}

// As "agent CALL FOLDER MOUNT" this program locks the folder, makes the call into the mount, and waits for its end.
func init() {
	if len(os.Args) != 4 || os.Args[0] != "agent" {
		return
	}
	lock, err := store.LockFolder(os.Args[2])
	if err != nil {
		os.Exit(1)
	}
	switch k, path := newKernel(context.Background(), Config{}), os.Args[3]; os.Args[1] {
	case "probe":
		_ = k.probeOne(path)
	case "owner":
		_ = k.SetRoot(path, &workload.VolumeRequest{Owner: "0"})
	case "mode":
		_ = k.SetRoot(path, &workload.VolumeRequest{Mode: "0700"})
	case "unmount":
		_ = k.Unmount(filepath.Join(path, "inside"))
	case "link":
		link := filepath.Join(os.Args[2], "link")
		_ = os.Symlink(path, link)
		_, _ = k.Look(link)
		_ = k.probeOne(link)
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
	_ = lock.Close()
	os.Exit(0)
}

func TestAnAgentCanBeReplacedWhileFUSEStalls(t *testing.T) {
	for _, call := range []string{"probe", "owner", "mode", "unmount", "link"} {
		t.Run(call, func(t *testing.T) {
			folder, path := t.TempDir(), t.TempDir()
			server := mountFUSE(t, path)
			server.stalls.Store(true)
			agent := &exec.Cmd{Path: "/proc/self/exe", Args: []string{"agent", call, folder, path}}
			_, err := agent.StdinPipe()
			must.NoError(t, errors.Join(err, agent.Start()))
			<-server.taken
			must.NoError(t, agent.Process.Kill())
			eventually(t, func() error {
				lock, err := store.LockFolder(folder)
				if err != nil {
					return err
				}
				return lock.Close()
			})
			must.Error(t, agent.Wait())
		})
	}
}

func TestAHelperThatIsKilledInAStalledCallIsReplaced(t *testing.T) {
	stalled, working := t.TempDir(), t.TempDir()
	server := mountFUSE(t, stalled)
	mountFUSE(t, working)
	server.stalls.Store(true)
	k := realKernel(t)
	k.helper.patience = time.Second
	must.ErrorIs(t, k.probeOne(stalled), policy.ErrNoAnswer)
	<-server.taken
	k.helper.mu.Lock()
	if p := k.helper.process; p != nil {
		_ = p.Process.Kill()
	}
	k.helper.mu.Unlock()
	eventually(t, func() error { return k.probeOne(working) })
}

func TestALocalFileSystemNeedsNoHelper(t *testing.T) {
	n := newNode(t)
	n.use("one")
	must.Nil(t, n.helper.process)
}

func TestAVolumeWhoseFUSEProcessStallsIsReleased(t *testing.T) {
	n := newNode(t)
	server := mountFUSE(t, n.plugin.source)
	one, _ := n.use("one")
	// Force would cut off the mount that the plugin has bound from, so it is not used while that stands.
	must.NoError(t, unix.Unmount(n.plugin.source, 0))
	server.stalls.Store(true)
	<-server.taken
	one.task.Exited()
	must.StrContains(t, n.release(one), "busy")
	n.awaitReleased(one)
	n.mustHaveNoMounts()
	must.Positive(t, n.plugin.unstaged.Load())
}

func TestAnUnmountThatHasNotReturnedIsNotDone(t *testing.T) {
	path := t.TempDir()
	server := mountFUSE(t, path)
	server.stalls.Store(true)
	k, inside := realKernel(t), filepath.Join(path, "inside")
	k.look = func(string) (Presence, error) { return Absent, nil }
	var giveUp context.CancelFunc
	k.ctx, giveUp = context.WithCancel(t.Context())
	giveUp()
	must.ErrorIs(t, k.Unmount(inside), policy.ErrNoAnswer)
	<-server.taken
	k.helper.letGo(inside)
	presence, err := k.Look(inside)
	must.NoError(t, err)
	must.Eq(t, Live, presence)
}
