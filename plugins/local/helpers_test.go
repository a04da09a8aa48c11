//go:build linux

package local

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/internal/testenv"
)

const (
	writer      = csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
	multiWriter = csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	mib         = 1 << 20
)

func TestMain(m *testing.M) {
	runAsProcess()
	testenv.Isolate()
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction(
		"github.com/onsi/ginkgo/v2/internal/interrupt_handler.(*InterruptHandler).registerForInterrupts.func2"))
}

// serve runs a plugin on its socket until the test ends.
func serve(t testing.TB, config Config) {
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan error, 1)
	config.Ready = func() { close(ready) }
	var running sync.WaitGroup
	running.Go(func() { ended <- Serve(ctx, config) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
}

// A rig drives one node's plugin as an orchestrator would.
type rig struct {
	*plugin
	t     testing.TB
	paths string
}

func newRig(t testing.TB, config Config) rig {
	config.Endpoint = "unused"
	if config.Dir == "" {
		config.Dir = filepath.Join(testenv.ShortDir(t), "folder")
	}
	p, err := open(t.Context(), config)
	must.NoError(t, err)
	return rig{plugin: p, t: t, paths: testenv.ShortDir(t)}
}

// neighbour is another plugin on the same folder.
func (r rig) neighbour(config Config) rig {
	config.Dir = r.config.Dir
	return newRig(r.t, config)
}

func mountAs(mode accessMode, fsType string, flags ...string) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: mode},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: fsType, MountFlags: flags}},
	}
}

var (
	plain = mountAs(writer, "")
	block = &csi.VolumeCapability{AccessMode: plain.GetAccessMode(), AccessType: &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}}
)

func request(name string, bytes int64, capability *csi.VolumeCapability) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name: name, CapacityRange: &csi.CapacityRange{RequiredBytes: bytes},
		VolumeCapabilities: []*csi.VolumeCapability{capability},
	}
}

func (r rig) make(req *csi.CreateVolumeRequest) string {
	r.t.Helper()
	reply, err := r.CreateVolume(r.t.Context(), req)
	must.NoError(r.t, err)
	return reply.GetVolume().GetVolumeId()
}

func (r rig) attachHere(id string, capability *csi.VolumeCapability) error {
	_, err := r.ControllerPublishVolume(r.t.Context(), &csi.ControllerPublishVolumeRequest{VolumeId: id, NodeId: r.config.NodeID, VolumeCapability: capability})
	return err
}

func (r rig) detach(id string) {
	_, err := r.ControllerUnpublishVolume(r.t.Context(), &csi.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: r.config.NodeID})
	must.NoError(r.t, err)
}

func (r rig) destroy(id string) error {
	_, err := r.DeleteVolume(r.t.Context(), &csi.DeleteVolumeRequest{VolumeId: id})
	return err
}

func (r rig) staging(id string) string { return filepath.Join(r.paths, id+".staging") }

func (r rig) stage(id string, capability *csi.VolumeCapability) error {
	must.NoError(r.t, os.MkdirAll(r.staging(id), 0o700))
	_, err := r.NodeStageVolume(r.t.Context(), &csi.NodeStageVolumeRequest{VolumeId: id, StagingTargetPath: r.staging(id), VolumeCapability: capability})
	return err
}

func (r rig) publish(id, name string, capability *csi.VolumeCapability, readOnly bool) (string, error) {
	target := filepath.Join(r.paths, id+"."+name)
	_, err := r.NodePublishVolume(r.t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: id, StagingTargetPath: r.staging(id), TargetPath: target, VolumeCapability: capability, Readonly: readOnly,
	})
	return target, err
}

func (r rig) mount(id string, capability *csi.VolumeCapability) string {
	r.t.Helper()
	must.NoError(r.t, r.attachHere(id, capability))
	must.NoError(r.t, r.stage(id, capability))
	target, err := r.publish(id, "target", capability, false)
	r.t.Cleanup(func() { // in case the test fails halfway
		_, _ = unix.Unmount(target, unix.MNT_DETACH), unix.Unmount(r.staging(id), unix.MNT_DETACH)
		_ = releaseLoops(r.volumes.data(id))
		renewStrayLoops()
	})
	must.NoError(r.t, err)
	return target
}

func (r rig) unmount(id string, targets ...string) {
	r.t.Helper()
	for _, target := range targets {
		_, err := r.NodeUnpublishVolume(r.t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: id, TargetPath: target})
		must.NoError(r.t, err)
	}
	_, err := r.NodeUnstageVolume(r.t.Context(), &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: r.staging(id)})
	must.NoError(r.t, err)
}

func (r rig) expand(id, target string, bytes int64) error {
	r.t.Helper()
	sizes := &csi.CapacityRange{RequiredBytes: bytes}
	reply, err := r.ControllerExpandVolume(r.t.Context(), &csi.ControllerExpandVolumeRequest{VolumeId: id, CapacityRange: sizes})
	if err != nil || target == "" {
		return err
	}
	must.True(r.t, reply.GetNodeExpansionRequired())
	_, err = r.NodeExpandVolume(r.t.Context(), &csi.NodeExpandVolumeRequest{VolumeId: id, VolumePath: target, StagingTargetPath: r.staging(id), CapacityRange: sizes})
	return err
}

func (r rig) totalBytes(id, target string) int64 {
	r.t.Helper()
	reply, err := r.NodeGetVolumeStats(r.t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: id, VolumePath: target})
	must.NoError(r.t, err)
	return reply.GetUsage()[0].GetTotal()
}

func write(t testing.TB, dir, name, text string) {
	t.Helper()
	must.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o640))
}

func mustRead(t testing.TB, dir, name, want string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, name))
	must.NoError(t, err)
	must.Eq(t, want, string(text))
}

func mustCode(t testing.TB, want codes.Code, err error) {
	t.Helper()
	must.Eq(t, want, status.Code(err), must.Sprint(err))
}
