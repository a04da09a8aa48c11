package client

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pannier-io/pannier/structs/errs"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestAVolumeIsMountedWhenReadyAndReleasedAfterItsTask(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	alloc.Group().Volumes[0].MountOptions = structs.MountOptions{FSType: "xfs", Flags: structs.MountFlags{"pass=hunter2"}}
	w.tell(func() { w.addLocked(alloc) })
	must.Zero(t, w.awaitEvent("one", `volume "db" to be free`).Restarts)
	w.until("the task to be prepared meanwhile", func() bool { return len(w.runs) == 1 })
	w.expect()

	w.tell(func() { w.server.changeClaims("one", ready) })
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.awaitStatus("one", workload.AllocRunning)
	w.awaitClaim("one", "db", isMounted)
	w.Change(func() {
		publish, base := w.requests["NodePublish db"].(*spec.NodePublishVolumeRequest), filepath.Join(w.config.StateDir, "csi/node/fake")
		must.Eq(t, base+"/staging/default/db/rw-file-system-multi-node-multi-writer", publish.StagingTargetPath)
		must.Eq(t, base+"/per-alloc/one/db/rw-file-system-multi-node-multi-writer", publish.TargetPath)
		must.Eq(t, "swordfish /dev/x p", publish.Secrets["password"]+" "+publish.PublishContext["device"]+" "+publish.VolumeContext["pool"])
		must.Eq(t, []string{"pass=hunter2"}, publish.VolumeCapability.GetMount().MountFlags)
	})

	w.Change(func() { w.server.failReports = 3 })
	w.stop("one")
	w.awaitClaim("one", "db", released)
	w.awaitStatus("one", workload.AllocComplete)
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")

	left, err := filepath.Glob(filepath.Join(w.config.StateDir, "csi/node/fake/*/*"))
	must.NoError(t, err)
	must.SliceEmpty(t, left)
	w.stopAgent()
	file, err := os.ReadFile(filepath.Join(w.config.StateDir, "client.db"))
	must.NoError(t, err)
	must.False(t, strings.Contains(string(file), "hunter2") || strings.Contains(string(file), "swordfish"))
}

func TestAClaimThatStopsBeingReadyIsNotUnmounted(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.tell(func() { w.server.changeClaims("one", func(c *structs.Claim) *structs.Claim { return c.Follow(nil) }) })
	w.place(service("other"))
	w.expect("start other/main")
}

func TestAClaimThatWasNeverSeenIsConfirmedAndNeverMounted(t *testing.T) {
	w := start(t)
	w.tell(func() {
		w.addLocked(service("one", "db"))
		w.server.changeClaims("one", ready)
		w.stopLocked("one")
		delete(w.server.allocs, "one")
	})
	w.awaitClaim("one", "db", released)

	// A restored backup offers it again, to a later agent.
	w.stopAgent()
	w.startAgent()
	w.place(service("one", "db"))
	w.awaitStatus("one", workload.AllocLost)
	w.awaitClaim("one", "db", released)
	w.expect()
}

func TestAFailedMountIsReportedAndRetriedWithoutUsingRestarts(t *testing.T) {
	w := start(t)
	w.Change(func() { w.failing["NodePublish db"] = status.Error(codes.Internal, "bad login swordfish") })
	w.place(service("one", "db"))
	failure := w.awaitClaim("one", "db", hasFailed).Failure
	must.Eq(t, errs.Error{Class: errs.Final, Message: "NodePublishVolume: Internal: bad login [REDACTED]"}, failure.Err)
	w.awaitEvent("one", "bad login")
	w.awaitLine("NodePublish db", 4)
	w.Change(func() {
		must.Less(t, 4, len(w.server.reports))
		clear(w.failing)
	})
	must.Zero(t, w.awaitStatus("one", workload.AllocRunning).Tasks["main"].Restarts)
	w.awaitClaim("one", "db", isMounted)
}

func TestACorrectedRequestEndsTheWaitOfAnInfeasibleMount(t *testing.T) {
	w := start(t)
	w.Change(func() { w.failing["NodeStage db"] = status.Error(codes.InvalidArgument, "no such option") })
	w.place(service("one", "db"))
	must.Eq(t, errs.Infeasible, w.awaitClaim("one", "db", hasFailed).Failure.Err.Class)
	w.tell(func() {
		clear(w.failing)
		w.server.claims[claimKey("one", "db")].MountOptions.FSType = "ext4"
	})
	w.expect("NodeStage db", "NodeStage db", "NodePublish db", "start one/main")
}

func TestAHalfMadeMountIsUndone(t *testing.T) {
	w := start(t)
	w.Change(func() { w.failing["NodePublish second"] = status.Error(codes.InvalidArgument, "no") })
	w.place(service("one", "first", "second"))
	w.awaitClaim("one", "first", isMounted)
	w.awaitClaim("one", "second", hasFailed)
	w.stop("one")
	w.awaitClaim("one", "first", released)
	w.awaitClaim("one", "second", released)
	w.Change(func() {
		must.MapEmpty(t, w.mounted)
		must.Zero(t, w.countLocked("start one/main"))
	})
}

func TestAPluginsWordIsCheckedAgainstTheKernel(t *testing.T) {
	w := start(t)
	lie := func(lies bool) { w.Change(func() { w.pluginLies = lies }) }
	lie(true)
	w.place(service("one", "db"))
	must.StrContains(t, w.awaitClaim("one", "db", hasFailed).Failure.Err.Message, "no working mount")
	lie(false)
	w.awaitClaim("one", "db", isMounted)
	w.run("one/main")

	lie(true)
	w.stop("one")
	must.StrContains(t, w.awaitClaim("one", "db", hasFailed).Failure.Err.Message, "still mounted")
	lie(false)
	w.awaitClaim("one", "db", released)
}

func TestAVolumeThatThePluginDoesNotKnowIsReleasedOnlyIfNotMounted(t *testing.T) {
	w := start(t)
	unknown := status.Error(codes.NotFound, "no such volume")
	w.Change(func() {
		for _, call := range []string{"NodeStage typo", "NodeUnpublish typo", "NodeUnstage typo", "NodeUnpublish db"} {
			w.failing[call] = unknown
		}
	})
	w.place(service("one", "db", "typo"))
	w.awaitClaim("one", "db", isMounted)
	w.awaitClaim("one", "typo", hasFailed)
	w.stop("one")
	w.awaitClaim("one", "typo", released)
	must.Eq(t, structs.ClaimUnpublishing, w.awaitClaim("one", "db", hasFailed).State)
}

func TestUnmountStuckOrTooEarly(t *testing.T) {
	w := start(t)
	w.place(service("slow", "db"))
	w.expect("NodeStage db", "NodePublish db", "start slow/main")
	w.Change(func() {
		w.stubborn["slow/main"] = true
		w.failing["NodeUnpublish db"] = status.Error(codes.Internal, "target is busy")
	})
	w.stop("slow")
	w.awaitEvent("slow", "Sent the kill signal")
	w.expect()

	w.exit("slow/main", 0)
	w.awaitStatus("slow", workload.AllocComplete)
	claim := w.awaitClaim("slow", "db", hasFailed)
	must.Eq(t, structs.ClaimUnpublishing, claim.State)
	must.StrContains(t, claim.Failure.Err.Message, "target is busy")

	w.Change(func() { w.held["NodeUnpublish db"] = true })
	w.place(service("other", "logs"))
	w.run("other/main")
	w.stop("other")
	w.awaitClaim("other", "logs", released)

	w.Change(func() {
		must.Zero(t, w.countLocked("NodeUnstage db"))
		clear(w.failing)
		clear(w.held)
	})
	w.awaitClaim("slow", "db", released)
}

func TestSharedStagingIsRemovedByTheLastUser(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	reader := service("two", "db")
	reader.Group().Volumes[0].ReadOnly = true
	w.place(reader)
	w.expect("NodePublish db", "start two/main")

	w.stopAgent()
	w.startAgent()
	w.expect("NodeStage db", "NodePublish db", "NodePublish db")
	w.stop("one")
	w.awaitClaim("one", "db", released)
	w.expect("exit one/main", "NodeUnpublish db")

	// One stops as the next starts, over and over. The plugin checks the order.
	last := structs.AllocID("two")
	for i := range 20 {
		next := service(structs.AllocID("next-"+strconv.Itoa(i)), "db")
		w.tell(func() {
			w.stopLocked(last)
			w.addLocked(next)
			w.server.changeClaims(next.ID, ready)
		})
		w.run(string(next.ID) + "/main")
		last = next.ID
	}
	w.stop(last)
	w.until("every release", func() bool { return len(w.server.claims) == 0 })
	w.Change(func() { must.MapEmpty(t, w.mounted) })
}

func TestNamespaceMixUpKeepsStagingApart(t *testing.T) {
	w := start(t)
	other := service("two", "db")
	other.Namespace, other.Job.Namespace = "team", "team"
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.place(other)
	w.expect("NodeStage team-db", "NodePublish team-db", "start two/main")
	w.stop("two")
	w.expect("exit two/main", "NodeUnpublish team-db", "NodeUnstage team-db")
	w.until("the other volume's staging and mount alone to be left", func() bool { return len(w.mounted) == 2 })
}

func TestTheVolumesRootGetsItsOwnerAndMode(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	block := alloc.Group().Volumes[0]
	block.Owner, block.Group, block.Mode = strconv.Itoa(os.Getuid()), strconv.Itoa(os.Getgid()), "2770"
	w.place(alloc)
	info, err := os.Stat(w.run("one/main").spec.Mounts[0].Source)
	must.NoError(t, err)
	must.Eq(t, os.ModeDir|os.ModeSetgid|0o770, info.Mode())

	unknown := service("two", "logs")
	unknown.Group().Volumes[0].Owner = "no-such-user"
	w.place(unknown)
	must.StrContains(t, w.awaitClaim("two", "logs", hasFailed).Failure.Err.Message, "no-such-user")
}

func TestAMountIsMeasuredAndMeasuredAgainOnceExpanded(t *testing.T) {
	w := start(t)
	expand := func() error {
		w.Lock()
		session := w.server.session
		w.Unlock()
		_, err := wire.NodeExpand.Call(context.Background(), session, &structs.NodeExpandCall{Claim: claimKey("one", "db"), CapacityMin: 200})
		return err
	}
	awaitSize := func(size int64) {
		w.until("a measurement", func() bool {
			return slices.ContainsFunc(w.server.usage, func(u structs.VolumeUsage) bool { return u.Volume.ID == "db" && u.TotalBytes == size })
		})
	}
	must.Eq(t, errs.Unavailable, errs.ClassOf(expand()))
	w.place(service("one", "db"))
	awaitSize(100)
	must.NoError(t, expand())
	awaitSize(200)
	target := w.run("one/main").spec.Mounts[0].Source
	w.Change(func() { must.Eq(t, target, w.requests["NodeExpand db"].(*spec.NodeExpandVolumeRequest).VolumePath) })
}
