package transfer

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/structs/errs"
)

// chunkSize bounds the data of one frame.
const chunkSize = 256 << 10

// Sender serves volumes, and never writes to them.
type Sender struct {
	Rsync   string
	Volumes []Volume
	// Snapshots, if set, is an empty folder for snapshots of those volumes that are subvolumes of its file system.
	Snapshots string
	// LongestDirect is longer than a write that bypasses the cache can lag behind a sync that is sent after it.
	LongestDirect time.Duration
	Log           *log.Logger
}

// Serve returns once the context has ended, and so has every request.
func (s *Sender) Serve(ctx context.Context, listener *net.UnixListener) {
	sources := make([]*source, len(s.Volumes))
	for i, v := range s.Volumes {
		sources[i] = &source{Sender: s, Volume: v, index: i, interrupt: func() {}}
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		serving.Go(func() {
			ctx, hangUp := context.WithCancel(ctx)
			defer hangUp()
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			var r request
			if in := gob.NewDecoder(conn); in.Decode(&r) == nil && r.Volume >= 0 && r.Volume < len(sources) {
				sources[r.Volume].serve(ctx, hangUp, conn, in, r)
			}
		})
	}
}

// A source is one volume at the sender.
type source struct {
	*Sender
	Volume
	index int

	// interrupt ends the request that has the turn, whose receiver has given it up if another has come.
	interruptMu sync.Mutex
	interrupt   func()
	turn        sync.Mutex

	// known is what the receiver has, and pending what it is being sent, or nil.
	known   view
	pending *view
	// outdated is the one before known, or nil. To remove a snapshot holds up the next, so that waits for a round that is not the last.
	outdated *view
	scans    int
}

// A view is the volume as one round reads it.
type view struct {
	tree
	files listing
	// isSnapshot is true if the tree is one, and so has to be removed.
	isSnapshot bool
}

func (s *source) serve(ctx context.Context, hangUp func(), conn *net.UnixConn, in *gob.Decoder, r request) {
	s.interruptMu.Lock()
	s.interrupt()
	s.interrupt = hangUp
	s.interruptMu.Unlock()
	s.turn.Lock()
	defer s.turn.Unlock()

	out := newFrameWriter(conn)
	done, err := frame{Done: true}, ctx.Err()
	switch {
	case err != nil:
	case r.Step == stepChanges:
		done.Unread, err = s.sendChanges(ctx, out, r.Last)
		done.Scan, done.Snapshot = s.scans, s.pending.isSnapshot
		for _, file := range s.pending.files {
			done.Sparse = done.Sparse || file.sparse
		}
	case r.Scan != s.scans || s.pending == nil:
		err = errs.Errorf(errs.Stale, "the round has been given up")
	case r.Step == stepBlocks:
		err = s.sendBlocks(in, out)
	case s.Device:
		err = errors.New("it is a device")
	case r.Step == stepCommit:
		done.Digest, err = s.commit(ctx, r.Last)
	case r.Step == stepFiles && out.send(done) == nil:
		if err := s.serveRsync(ctx, conn, r.Capabilities); err != nil && ctx.Err() == nil {
			s.Log.Printf("Sending volume %q: %v", s.Name, err)
		}
		return
	}
	if err != nil && errs.ClassOf(err) == errs.Internal {
		err = errs.Failed(errs.ReasonUnreadable, "volume %q cannot be read: %v", s.Name, err)
	}
	done.Failure = errs.AsError(err)
	_ = out.send(done) // then the receiver repeats the round
}

func (s *source) sendChanges(ctx context.Context, out frameWriter, last bool) (unread int64, _ error) {
	exact := s.pending == nil
	s.discard(ctx, s.pending)
	if !last {
		s.discard(ctx, s.outdated)
		s.outdated = nil
	}
	if s.pending, s.scans = (&view{tree: tree{root: s.Path}}), s.scans+1; s.Device {
		return settleDevice(s.Path)
	}
	parts, err := s.look(ctx, last)
	if err != nil {
		return 0, err
	}
	changes := changesOf(s.known.files, s.pending.files, exact, parts)
	// Should this round not end, the receiver may have anything under these names.
	for _, c := range changes {
		delete(s.known.files, c.Path)
		delete(s.known.files, c.Was)
	}
	for _, c := range changes {
		if err := out.send(frame{Change: &c.change}); err != nil {
			return 0, err
		}
		if !c.Patched {
			unread += c.Size
		} else if err := sendParts(out, filepath.Join(s.pending.root, c.Path), c); err != nil {
			return 0, err
		}
	}
	return unread, nil
}

// look fills in the pending view. It returns what differs from the known one, if that is a snapshot.
func (s *source) look(ctx context.Context, last bool) (*difference, error) {
	if s.Snapshots != "" && isSubvolume(s.Path) {
		look := s.lookAtSnapshot
		if last && s.known.isSnapshot {
			look = s.lookAtExtents
		}
		parts, err := look(ctx)
		if err == nil || ctx.Err() != nil {
			return parts, err
		}
		s.Log.Printf("Reading volume %q itself, and no snapshot: %v", s.Name, err)
		s.discard(ctx, s.pending)
		s.pending = &view{}
	}
	if err := s.pending.read(ctx, s.Path, s.LongestDirect); err != nil || last {
		return nil, err
	}
	root, err := os.Open(s.Path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return nil, os.NewSyscallError("syncfs", unix.Syncfs(int(root.Fd())))
}

func (v *view) read(ctx context.Context, root string, longestDirect time.Duration) (err error) {
	if v.tree, err = openTree(root); err == nil {
		v.files, err = v.scan(ctx, longestDirect)
	}
	return err
}

func (s *source) lookAtSnapshot(ctx context.Context) (*difference, error) {
	snapshot := filepath.Join(s.Snapshots, fmt.Sprint(s.index, "-", s.scans))
	if _, err := btrfs(ctx, "subvolume", "snapshot", "-r", s.Path, snapshot); err != nil {
		return nil, err
	}
	s.pending.isSnapshot, s.pending.root = true, snapshot
	// No lock on a snapshot's file says what is being written to the volume's.
	if err := s.pending.read(ctx, snapshot, longestWrite); err != nil {
		return nil, err
	}
	for name, file := range s.pending.files {
		if file.isFolder() && file.inode == stubInode {
			return nil, fmt.Errorf("%q is a subvolume of its own", name)
		}
	}
	if !s.known.isSnapshot {
		return nil, nil
	}
	return compareSnapshots(ctx, s.known.root, snapshot)
}

// lookAtExtents is for a volume that nothing writes to. Unlike a snapshot it needs no commit, which takes the longer the larger the volume is.
func (s *source) lookAtExtents(ctx context.Context) (*difference, error) {
	if err := s.pending.read(ctx, s.Path, longestWrite); err != nil {
		return nil, err
	}
	return compareExtents(ctx, &s.known, s.pending)
}

// discard takes a view that may be nil. What it cannot remove goes with the folder.
func (s *source) discard(ctx context.Context, v *view) {
	if v != nil && v.isSnapshot && v.root != "" {
		_, _ = btrfs(ctx, "subvolume", "delete", v.root)
	}
}

func sendParts(out frameWriter, path string, c fileChange) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// The parts lie all over the disk, which is quicker at many reads than at one after another.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM)
	for _, s := range c.spans {
		_ = unix.Fadvise(int(file.Fd()), s.offset, min(s.length, chunkSize), unix.FADV_WILLNEED)
	}
	buffer := make([]byte, min(chunkSize, c.Size))
	for _, s := range c.spans {
		for at, end := s.offset, min(s.offset+s.length, c.Size); at < end; {
			f, err := readPart(file, at, end, buffer)
			if err == nil {
				err = out.send(f)
			}
			if err != nil {
				return err
			}
			at += f.Zeros + int64(len(f.Data))
		}
	}
	return nil
}

// readPart returns the frame for the start of a part, which is a hole or data.
func readPart(file *os.File, at, end int64, buffer []byte) (frame, error) {
	data := buffer[:min(end-at, int64(len(buffer)))]
	if _, err := file.ReadAt(data, at); err != nil || !isZero(data) {
		return frame{Offset: at, Data: data}, err
	}
	next, err := file.Seek(at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		next, err = end, nil
	}
	return frame{Offset: at, Zeros: max(min(next, end)-at, int64(len(data)))}, err
}

// commit returns the volume's digest after the last round, in which nothing may have changed.
func (s *source) commit(ctx context.Context, last bool) (digest string, _ error) {
	if last {
		return s.confirm(ctx)
	}
	if !s.pending.isSnapshot {
		s.pending.forgetRenamed(s.pending.files)
	}
	s.outdated = &view{tree: s.known.tree, isSnapshot: s.known.isSnapshot}
	s.known, s.pending = *s.pending, nil
	return "", nil
}

func (s *source) confirm(ctx context.Context) (string, error) {
	live, err := openTree(s.Path)
	if err != nil {
		return "", err
	}
	names, written := 0, ""
	digest, err := live.digest(ctx, func(name string, now stamp) {
		if names++; !now.sameAs(s.pending.files[name]) {
			written = name
		}
	})
	if err == nil && (written != "" || names != len(s.pending.files)) {
		return "", errs.Errorf(errs.Stale, "something has written to volume %q after its users were stopped, at %.200q", s.Name, cmp.Or(written, "."))
	}
	return digest, err
}

// settleDevice returns its size, once the kernel has written out and dropped what it has cached of it. A writer may bypass that cache.
func settleDevice(path string) (int64, error) {
	device, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer device.Close()
	size, err := device.Seek(0, io.SeekEnd)
	return size, cmp.Or(err, device.Sync(), unix.Fadvise(int(device.Fd()), 0, 0, unix.FADV_DONTNEED))
}
