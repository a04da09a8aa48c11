package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// A rig is a sender and a receiver of one volume, with a link between them.
type rig struct {
	t        *testing.T
	from, to string
	sender   *Sender
	receiver *Receiver
	// sent counts the bytes from the sender. The link is cut once as it reaches cutAt.
	sent, cutAt atomic.Int64
	// before, if set, runs ahead of each connection, which are numbered from 1 in each round.
	before      func(connection int64)
	beforeMu    sync.Mutex
	connections atomic.Int64
}

// newFolder returns an empty one on a file system of its own, or with no kind on that of the temporary files.
func newFolder(t *testing.T, kind string, size int64) string {
	folder := filepath.Join(testenv.ShortDir(t), "fs")
	if kind != "" {
		testenv.MountNew(t, kind, folder, size)
	}
	if kind == "btrfs" {
		run(t, "btrfs", "subvolume", "create", folder+"/data")
	}
	must.NoError(t, os.MkdirAll(folder+"/data", 0o755))
	return folder + "/data"
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(testenv.RequireProgram(t, program), args...).CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	return string(output)
}

func newRig(t *testing.T, from, to string) *rig {
	rsync, dir, logger := testenv.RequireProgram(t, "rsync"), testenv.ShortDir(t), log.New(t.Output(), "", 0)
	info, err := os.Stat(from)
	must.NoError(t, err)
	r := &rig{t: t, from: from, to: to}
	r.sender = &Sender{Rsync: rsync, Volumes: []Volume{{"data", from, !info.IsDir()}}, Log: logger}
	r.receiver = &Receiver{Rsync: rsync, Volumes: []Volume{{"data", to, !info.IsDir()}}, Socket: dir + "/near", Log: logger}
	if isSubvolume(from) {
		r.sender.Snapshots = filepath.Join(from, "..", "snapshots")
		must.NoError(t, os.Mkdir(r.sender.Snapshots, 0o700))
	}
	near, err := net.Listen("unix", r.receiver.Socket)
	must.NoError(t, err)
	far, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir + "/far"})
	must.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	context.AfterFunc(t.Context(), func() { _ = near.Close() })
	running.Go(func() { r.sender.Serve(t.Context(), far) })
	running.Go(func() {
		for conn, err := near.Accept(); err == nil; conn, err = near.Accept() {
			running.Go(func() { r.link(conn, far.Addr().String()) })
		}
	})
	must.NoError(t, r.receiver.Open())
	t.Cleanup(r.receiver.Close)
	return r
}

func (r *rig) setBefore(before func(connection int64)) {
	r.beforeMu.Lock()
	defer r.beforeMu.Unlock()
	r.before = before
}

func (r *rig) link(near net.Conn, address string) {
	defer near.Close()
	r.beforeMu.Lock()
	if n := r.connections.Add(1); r.before != nil {
		r.before(n)
	}
	r.beforeMu.Unlock()
	far, err := net.Dial("unix", address)
	if err != nil {
		return
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	requests.Go(func() { _, _ = io.Copy(far, near); _ = far.Close() })
	_, _ = fmt.Fprintln(near)
	_, _ = io.Copy(countedWriter{near, r}, far)
	_, _ = near.Close(), far.Close()
}

type countedWriter struct {
	io.Writer
	r *rig
}

func (w countedWriter) Write(data []byte) (int, error) {
	if sent, cut := w.r.sent.Add(int64(len(data))), w.r.cutAt.Load(); cut > 0 && sent >= cut && w.r.cutAt.CompareAndSwap(cut, 0) {
		return 0, io.ErrClosedPipe
	}
	return w.Writer.Write(data)
}

func (r *rig) try(last bool) error {
	r.sent.Store(0)
	r.connections.Store(0)
	return r.receiver.try(r.t.Context(), last)
}

// round returns the bytes that it went through.
func (r *rig) round(last bool) int64 {
	r.t.Helper()
	must.NoError(r.t, r.try(last))
	return r.receiver.Progress().Total
}

func (r *rig) finish() {
	r.t.Helper()
	r.round(true)
	must.Eq(r.t, contents(r.t, r.from), contents(r.t, r.to))
}

// contents describes a tree by other means than the code under test.
func contents(t *testing.T, root string) map[string]string {
	found := map[string]string{}
	must.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		must.NoError(t, err)
		stat := info.Sys().(*syscall.Stat_t)
		text := fmt.Sprint(info.Mode(), stat.Uid, stat.Gid, info.ModTime().Unix())
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(path)
			must.NoError(t, err)
			text += fmt.Sprintf(" %d links, %d bytes, %.8x", stat.Nlink, len(data), sha256.Sum256(data))
		}
		found[path[len(root):]] = text
		return nil
	}))
	return found
}
