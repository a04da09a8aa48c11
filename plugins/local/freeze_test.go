//go:build linux

package local

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
)

// eachFilesystem runs a test on an empty image of each file system.
func eachFilesystem(t *testing.T, test func(t *testing.T, r rig, id string, fs filesystem)) {
	for _, fs := range []filesystem{ext4, xfs} {
		t.Run(string(fs), func(t *testing.T) {
			testenv.RequireLoopDevices(t)
			testenv.RequireProgram(t, "mkfs."+string(fs))
			r := newRig(t, Config{NodeID: "a", Kind: KindImage})
			test(t, r, r.make(request("db", 32*mib, mountAs(writer, string(fs)))), fs)
		})
	}
}

// openRoot thaws the file system when the test ends, so that a failure leaves nothing stuck.
func openRoot(t *testing.T, target string) *os.File {
	root, err := os.Open(target)
	must.NoError(t, err)
	t.Cleanup(func() {
		_, err := thaw(root)
		must.NoError(t, errors.Join(err, root.Close()))
	})
	return root
}

func (r rig) serveAgain() {
	serve(r.t, Config{Dir: r.config.Dir, NodeID: r.config.NodeID, Endpoint: filepath.Join(r.paths, "csi.sock")})
}

func copyOf(name string, from source, capability *csi.VolumeCapability) *csi.CreateVolumeRequest {
	req := request(name, 0, capability)
	req.VolumeContentSource = (&volume{Source: from}).describe().GetContentSource()
	return req
}

func (r rig) mustHaveNoCopyRequests() {
	eventually(r.t, "the requests to be removed", func() bool {
		ids, err := r.copies.ids()
		return err == nil && len(ids) == 0
	})
}

// count writes rising numbers, never synced, to the file "first" and then to "second".
func count(t *testing.T, target string) (written *atomic.Int64) {
	written = new(atomic.Int64)
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for n := int64(1); t.Context().Err() == nil; n++ {
			for _, name := range []string{"first", "second"} {
				next := filepath.Join(target, "next")
				if err := errors.Join(os.WriteFile(next, []byte(strconv.FormatInt(n, 10)), 0o600), os.Rename(next, filepath.Join(target, name))); err != nil {
					t.Error(err)
					return
				}
			}
			written.Store(n)
		}
	})
	eventually(t, "the first write", func() bool { return written.Load() > 0 })
	return written
}

func TestAnImageBeingWrittenOnAnotherMachineIsCopiedAtOneInstant(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, r rig, id string, _ filesystem) {
		written := count(t, r.mount(id, plain))
		r.serveAgain()
		far, _ := r.start(process{Hidden: r.device(id)})
		before := written.Load()
		taken, err := far.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "nightly", SourceVolumeId: id})
		must.NoError(t, err)
		clone, err := far.CreateVolume(t.Context(), copyOf("clone", source{Volume: id}, plain))
		must.NoError(t, err)

		restored := r.make(copyOf("restored", source{Snapshot: taken.GetSnapshot().GetSnapshotId()}, plain))
		for _, copyID := range []string{restored, clone.GetVolume().GetVolumeId()} {
			target := r.mount(copyID, plain)
			number := func(name string) int64 {
				text, err := os.ReadFile(filepath.Join(target, name))
				must.NoError(t, err)
				n, err := strconv.ParseInt(string(text), 10, 64)
				must.NoError(t, err)
				return n
			}
			must.GreaterEq(t, before, number("second"))
			must.Between(t, 0, number("first")-number("second"), 1)
		}
		r.mustHaveNoCopyRequests()
		after := written.Load()
		eventually(t, "the writer to go on", func() bool { return written.Load() > after })
	})
}

func TestACopyFromAnotherMachineFailsWholeOrSucceeds(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{NodeID: "a"})
	id := r.make(request("db", 8*mib, plain))
	root := openRoot(t, r.mount(id, plain))
	snap := func(on csi.ControllerClient) error {
		_, err := on.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "nightly", SourceVolumeId: id})
		return err
	}

	hasty, _ := r.start(process{Hidden: r.device(id), Patience: copyInterval})
	err := snap(hasty)
	mustCode(t, codes.FailedPrecondition, err)
	must.ErrorContains(t, err, "start or upgrade that machine's plugin")
	r.mustHaveNoCopyRequests()

	// What an asker leaves when it dies is cleared away.
	doomed, kill := r.start(process{Hidden: r.device(id)})
	failed := make(chan error)
	go func() { failed <- snap(doomed) }()
	eventually(t, "a request", func() bool {
		ids, _ := r.copies.ids()
		return len(ids) > 0
	})
	kill()
	must.Error(t, <-failed)
	r.serveAgain()
	r.mustHaveNoCopyRequests()

	// The other machine's failure reaches the caller, and it undoes no freeze but its own.
	far, _ := r.start(process{Hidden: r.device(id)})
	must.NoError(t, unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0))
	must.ErrorContains(t, snap(far), "on node a: another program has frozen")
	wasFrozen, err := thaw(root)
	must.NoError(t, err)
	must.True(t, wasFrozen)
	left, err := r.snapshots.ids()
	must.NoError(t, err)
	must.SliceEmpty(t, left)

	must.NoError(t, snap(far))
}

func TestAPluginThatIsKilledInMidCopyLeavesNothingFrozen(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, r rig, id string, _ filesystem) {
		root := openRoot(t, r.mount(id, plain))
		_, kill := r.start(process{Freeze: id})
		r.neighbour(Config{NodeID: "b"}) // a plugin that starts leaves a living one's freeze alone
		must.ErrorIs(t, unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0), unix.EBUSY)
		kill()
		eventually(t, "the thaw", func() bool { return unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0) == nil })
	})
}

func TestACopyIsThrownAwayIfTheVolumeWasThawedMeanwhile(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", 8*mib, plain))
	root := openRoot(t, r.mount(id, plain))
	must.ErrorContains(t, r.whileFrozen([]*mountedImage{{volume: &volume{ID: id}, root: root}}, func() error {
		_, err := thaw(root)
		return err
	}), "thawed during the copy")
}
