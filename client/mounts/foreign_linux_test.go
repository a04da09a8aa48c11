package mounts

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// binder is a plugin that really mounts its one volume, which is a folder or a device.
type binder struct {
	spec.UnimplementedIdentityServer
	spec.UnimplementedNodeServer
	source string
	// below is the folder in the staging path at which it mounts. It unmounts only the path itself.
	below    string
	unmount  func(path string) error
	unstaged atomic.Int32
}

func (*binder) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{}, nil
}

func (*binder) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: "binder.example", VendorVersion: "1"}, nil
}

func (*binder) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	return &spec.GetPluginCapabilitiesResponse{}, nil
}

func (*binder) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: "a"}, nil
}

func (*binder) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	stage := &spec.NodeServiceCapability_RPC{Type: spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	return &spec.NodeGetCapabilitiesResponse{Capabilities: []*spec.NodeServiceCapability{{Type: &spec.NodeServiceCapability_Rpc{Rpc: stage}}}}, nil
}

func (b *binder) NodeStageVolume(_ context.Context, r *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	if r.VolumeCapability.GetBlock() != nil {
		return &spec.NodeStageVolumeResponse{}, nil
	}
	return &spec.NodeStageVolumeResponse{}, bindOnce(b.source, filepath.Join(r.StagingTargetPath, b.below))
}

func (b *binder) NodePublishVolume(_ context.Context, r *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	return &spec.NodePublishVolumeResponse{}, bindOnce(b.source, r.TargetPath)
}

func (b *binder) NodeUnpublishVolume(_ context.Context, r *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	return &spec.NodeUnpublishVolumeResponse{}, b.unmount(r.TargetPath)
}

func (b *binder) NodeUnstageVolume(_ context.Context, r *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	b.unstaged.Add(1)
	return &spec.NodeUnstageVolumeResponse{}, b.unmount(r.StagingTargetPath)
}

func bindOnce(source, path string) error {
	if presence, err := look(path); err != nil || presence == Live {
		return err
	}
	if info, _ := os.Stat(source); info.IsDir() {
		_ = os.Mkdir(path, 0o755)
	} else {
		_ = os.WriteFile(path, nil, 0o600)
	}
	return unix.Mount(source, path, "", unix.MS_BIND|unix.MS_REC, "")
}

// node is a manager on the real kernel.
type node struct {
	*testing.T
	*Manager
	dir     string
	mode    structs.AttachmentMode
	plugin  *binder
	reports chan structs.ClaimReport
}

func newNode(t *testing.T) *node {
	testenv.RequireMounts(t)
	n := &node{T: t, dir: testenv.ShortDir(t), mode: structs.FileSystem, reports: make(chan structs.ClaimReport, 1000)}
	must.NoError(t, unix.Mount("node", n.dir, "tmpfs", 0, ""))
	must.NoError(t, unix.Mount("", n.dir, "", unix.MS_SHARED, ""))
	n.plugin = &binder{source: n.folder("disks/db"), unmount: realKernel(t).Unmount}
	socket := filepath.Join(n.dir, "csi.sock")
	listener, err := net.Listen("unix", socket)
	must.NoError(t, err)
	server := grpc.NewServer()
	spec.RegisterIdentityServer(server, n.plugin)
	spec.RegisterNodeServer(server, n.plugin)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })

	file, err := store.Open(filepath.Join(n.dir, "client.db"))
	must.NoError(t, err)
	plugins := registry.New(registry.Config{Logger: hclog.NewNullLogger(), Changed: func() {}, Healthy: func(structs.PluginID) {}})
	instance := plugins.Add(registry.Spec{ID: "binder", Type: structs.PluginNode, Socket: socket})
	instance.Started()
	must.NoError(t, instance.AwaitHealthy(t.Context()))
	n.start(Config{
		Dir: n.folder("csi"), Store: file, Plugins: plugins, Logger: hclog.NewNullLogger(),
		Report: func(report structs.ClaimReport) { n.reports <- report }, Usage: func(structs.VolumeUsage) {},
	})
	t.Cleanup(func() {
		n.Close()
		plugins.Close()
		server.Stop()
		serving.Wait()
		must.NoError(t, file.Close())
	})
	return n
}

func (n *node) start(config Config) {
	var err error
	n.Manager, err = New(config)
	must.NoError(n, err)
	n.Start()
}

func (n *node) folder(name string) string {
	path := filepath.Join(n.dir, name)
	must.NoError(n, os.MkdirAll(path, 0o755))
	return path
}

// startProcess returns once the command has printed something.
func (n *node) startProcess(command *exec.Cmd) *os.Process {
	ready, err := command.StdoutPipe()
	must.NoError(n, err)
	must.NoError(n, command.Start())
	n.Cleanup(func() { _ = command.Process.Kill(); _ = command.Wait() })
	_, err = ready.Read(make([]byte, 1))
	must.NoError(n, err)
	return command.Process
}

func (*node) Revoked()          {}
func (*node) MountHangs(string) {}

type user struct {
	*Hold
	task  *User
	alloc structs.AllocID
}

// use returns where the volume is mounted for the allocation.
func (n *node) use(alloc structs.AllocID) (user, string) {
	hold := n.Hold(alloc, []*workload.VolumeRequest{{Name: "data", Type: workload.VolumeCSI}}, n)
	n.Update(&wire.SyncReply{Claims: []*wire.ClaimOrder{{Claim: claimOf(alloc, n.mode)}}})
	task := hold.User([]string{"data"}, false)
	paths, err := task.Mounted(n.Context(), func(string) {})
	must.NoError(n, err)
	return user{hold, task, alloc}, paths["data"]
}

// release returns the node's first word on the unmount: a failure's message, or "".
func (n *node) release(hold user) string {
	claim := claimOf(hold.alloc, n.mode)
	claim.State = structs.ClaimUnpublishing
	n.Update(&wire.SyncReply{Claims: []*wire.ClaimOrder{{Claim: claim}}})
	hold.Release()
	return n.awaitReport(hold, func(structs.ClaimReport) bool { return true })
}

func (n *node) awaitReleased(hold user) {
	n.awaitReport(hold, func(report structs.ClaimReport) bool { return report.Failure == nil })
}

func (n *node) awaitReport(hold user, wanted func(structs.ClaimReport) bool) string {
	n.Helper()
	for limit := time.After(30 * time.Second); ; {
		select {
		case report := <-n.reports:
			if report.Claim.Alloc != hold.alloc || report.Step != structs.StepNodeUnpublish || !wanted(report) {
				continue
			}
			if report.Failure == nil {
				return ""
			}
			return report.Failure.Err.Message
		case <-limit:
			n.Fatal("no word of the unmount")
		}
	}
}

func (n *node) mustHaveNoMounts() {
	table, err := kernel{}.Table()
	must.NoError(n, err)
	must.SliceEmpty(n, table.Below(n.config.Dir))
	must.DirNotExists(n, filepath.Join(n.PluginDir("binder"), "staging/default"))
}

func TestAForeignBindHoldsUpTheLastRelease(t *testing.T) {
	n := newNode(t)
	first, target := n.use("one")
	foreign := n.folder("by hand")
	must.NoError(t, bindOnce(target, foreign))
	must.NoError(t, bindOnce(n.folder("disks/db2"), n.folder("neighbour")))
	second, _ := n.use("two")

	must.Eq(t, "", n.release(first))
	must.StrContains(t, n.release(second), foreign)
	must.Zero(t, n.plugin.unstaged.Load())
	must.NoError(t, unix.Unmount(foreign, 0))
	n.awaitReleased(second)
	n.mustHaveNoMounts()
}

func TestAForeignBindIsKnownAfterARestartWithTheClaimsMountsGone(t *testing.T) {
	n := newNode(t)
	hold, target := n.use("one")
	foreign := n.folder("by-hand")
	must.NoError(t, bindOnce(target, foreign))
	n.Close()
	must.NoError(t, n.config.Store.Sync())
	table, err := kernel{}.Table()
	must.NoError(t, err)
	for _, mount := range table.Below(n.config.Dir) {
		must.NoError(t, unix.Unmount(mount.Mountpoint, 0))
	}
	n.start(n.config)
	must.StrContains(t, n.release(user{Hold: n.Hold(hold.alloc, nil, n), alloc: hold.alloc}), foreign)
}

func TestARecordWithNoSignatureGetsOneBeforeItsUnmount(t *testing.T) {
	n := newNode(t)
	hold, target := n.use("one")
	foreign := n.folder("by-hand")
	must.NoError(t, bindOnce(target, foreign))
	n.Close()
	recordTable.Put(n.config.Store, policy.RowKey(claimOf("one", n.mode).Key()), policy.NewRecord(claimOf("one", n.mode)))
	must.NoError(t, n.config.Store.Sync())
	n.start(n.config)
	must.StrContains(t, n.release(user{Hold: n.Hold(hold.alloc, nil, n), alloc: hold.alloc}), foreign)
}

func TestAMountInAnotherNamespaceHoldsUpTheRelease(t *testing.T) {
	n := newNode(t)
	hold, target := n.use("one")
	inContainer := func(script string) *os.Process {
		container := exec.Command("sh", "-c", script+" && echo && exec sleep 600")
		container.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
		return n.startProcess(container)
	}
	inContainer("true") // has only copies of the claim's own
	user := inContainer("mount --bind " + target + " " + n.folder("inside"))
	must.StrContains(t, n.release(hold), n.folder("inside")+", as process")
	must.NoError(t, user.Kill())
	n.awaitReleased(hold)
}

func TestWhatAPluginLeavesBelowStagingIsUnmounted(t *testing.T) {
	n := newNode(t)
	n.plugin.below = "disk"
	hold, _ := n.use("one")
	left := filepath.Join(n.PluginDir("binder"), policy.NewRecord(claimOf("one", n.mode)).Staging, "disk")
	busy, err := os.Open(left)
	must.NoError(t, err)
	must.StrContains(t, n.release(hold), left)
	must.NoError(t, busy.Close())
	n.awaitReleased(hold)
	n.mustHaveNoMounts()
}

func TestAMountInsideTheVolumeIsNotTakenFromItsOtherUsers(t *testing.T) {
	n := newNode(t)
	first, target := n.use("one")
	second, others := n.use("two")
	must.NoError(t, os.WriteFile(filepath.Join(n.folder("cache"), "file"), nil, 0o600))
	must.NoError(t, bindOnce(n.folder("cache"), filepath.Join(target, "cache")))
	must.Eq(t, "", n.release(first))
	must.FileExists(t, filepath.Join(others, "cache/file"))
	must.Eq(t, "", n.release(second))
	n.mustHaveNoMounts()
	must.FileNotExists(t, filepath.Join(n.plugin.source, "cache/file"))
}

func TestAMountInsideTheVolumeIsNotTakenFromTheMachinesOwnMountOfIt(t *testing.T) {
	n := newNode(t)
	own := n.folder("share")
	must.NoError(t, bindOnce(n.plugin.source, own))
	hold, _ := n.use("one")
	must.NoError(t, os.WriteFile(filepath.Join(n.folder("cache"), "file"), nil, 0o600))
	must.NoError(t, bindOnce(n.folder("cache"), filepath.Join(own, "cache")))
	must.Eq(t, "", n.release(hold))
	must.FileExists(t, filepath.Join(own, "cache/file"))
}

func TestAMountThatCameWithTheVolumeStaysInItsSource(t *testing.T) {
	n := newNode(t)
	must.NoError(t, os.WriteFile(filepath.Join(n.folder("cache"), "file"), nil, 0o600))
	must.NoError(t, bindOnce(n.folder("cache"), filepath.Join(n.plugin.source, "cache")))
	hold, _ := n.use("one")
	must.Eq(t, "", n.release(hold))
	must.FileExists(t, filepath.Join(n.plugin.source, "cache/file"))
}

func TestAMountInsideTheVolumeDoesNotStopAPluginInItsOwnNamespace(t *testing.T) {
	n := newNode(t)
	plugin := n.startProcess(exec.Command("unshare", "--mount", "--propagation", "unchanged", "sh", "-c", "echo && exec sleep 600"))
	n.plugin.unmount = func(path string) error {
		return exec.Command("nsenter", "--mount", "--target", strconv.Itoa(plugin.Pid), "sh", "-c", `! mountpoint -q "$0" || umount "$0"`, path).Run()
	}
	first, target := n.use("one")
	second, others := n.use("two")
	must.NoError(t, os.WriteFile(filepath.Join(n.folder("cache"), "file"), nil, 0o600))
	must.NoError(t, bindOnce(n.folder("cache"), filepath.Join(target, "cache")))
	if n.release(first) != "" {
		n.awaitReleased(first)
	}
	must.FileExists(t, filepath.Join(others, "cache/file"))
	must.Eq(t, "", n.release(second))
	n.mustHaveNoMounts()
}

func TestMountsInARenamedFolderAreUndone(t *testing.T) {
	n := newNode(t)
	n.use("one")
	n.Close()
	config, moved := n.config, n.config.Dir+".old"
	must.NoError(t, os.Rename(config.Dir, moved))
	must.Eq(t, []structs.AllocID{"one"}, AllocsIn(moved))
	file, err := store.Open(filepath.Join(n.dir, "new.db"))
	must.NoError(t, err)
	recovered := make(chan struct{})
	config.Store, config.MovedDirs, config.Recovered = file, []string{moved}, func() { close(recovered) }
	n.start(config)
	must.True(t, n.Recovering())
	n.GiveUpLeftovers()
	<-recovered
	n.Close()
	must.NoError(t, file.Close())
	table, err := kernel{}.Table()
	must.NoError(t, err)
	must.SliceEmpty(t, table.Below(moved))
}

func TestABlockVolumeIsKnownByItsDevice(t *testing.T) {
	testenv.RequireLoopDevices(t)
	n := newNode(t)
	output, err := exec.Command("sh", "-c", `truncate -s 4M "$0" && mkfs.ext4 -q "$0" && losetup --find --show "$0"`, n.dir+"/image").Output()
	must.NoError(t, err)
	n.plugin.source, n.mode = strings.TrimSpace(string(output)), structs.BlockDevice
	t.Cleanup(func() { must.NoError(t, exec.Command("losetup", "--detach", n.plugin.source).Run()) })

	for alloc, mount := range map[structs.AllocID]func(path string) error{
		"bound": func(path string) error { return bindOnce(n.plugin.source, path) },
		"mounted": func(path string) error {
			return unix.Mount(n.plugin.source, n.folder(filepath.Base(path)), "ext4", 0, "")
		},
	} {
		hold, _ := n.use(alloc)
		foreign := filepath.Join(n.dir, string(alloc))
		must.NoError(t, mount(foreign))
		must.StrContains(t, n.release(hold), foreign)
		must.NoError(t, unix.Unmount(foreign, 0))
		n.awaitReleased(hold)
	}
}

func claimOf(alloc structs.AllocID, mode structs.AttachmentMode) *structs.Claim {
	return &structs.Claim{
		Volume: structs.VolumeKey{Namespace: "default", ID: "db"}, Alloc: alloc, Block: "data", Plugin: "binder", ExternalID: "db",
		Access: structs.Access{Capability: structs.Capability{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: mode}},
		State:  structs.ClaimTaken, Ready: true,
	}
}
