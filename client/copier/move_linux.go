package copier

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/transfer"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// longestDirect is as in transfer.Sender.
	longestDirect = 5 * time.Second
	// A broken link is tried for linkPatience, which outlasts an agent's restart, or for stoppedPatience while the volumes' users wait.
	linkPatience, stoppedPatience = 2 * time.Minute, 10 * time.Second
)

var (
	moveSocket = filepath.Join(drivers.SecretsPath, MoveSocket)

	errSuperseded = errors.New("the round is no longer wanted")
	errTerminated = errs.Failed(errs.ReasonCopierStopped, "the copier was stopped on its node")
)

func movedVolumes(order *structs.CopierOrder) (volumes []transfer.Volume) {
	for _, v := range order.Volumes {
		volumes = append(volumes, transfer.Volume{Name: v.Name, Path: workload.CopierPath(v), Device: v.IsDevice()})
	}
	return volumes
}

// endOfMove returns why the context has ended. A signal gives no cause that the leader could tell from a fault of the volumes.
func endOfMove(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, errReleased) || errs.ReasonOf(cause) != "" {
		return cause
	}
	return errTerminated
}

// send serves the volumes until it is told to end.
func send(ctx context.Context, order *structs.CopierOrder) error {
	sender := &transfer.Sender{Rsync: RsyncPath, Volumes: movedVolumes(order), LongestDirect: longestDirect, Log: log.Default()}
	if _, err := os.Stat(SnapshotsPath); err == nil {
		if sender.Snapshots = SnapshotsPath; followNoLinks(SnapshotsPath) != nil {
			sender.Snapshots = ""
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: moveSocket})
	if err != nil {
		return err
	}
	log.Printf("Serving the volumes of move %s", order.Move)
	sender.Serve(ctx, listener)
	return endOfMove(ctx)
}

// receive does each round that the leader orders, until it is told to end.
func receive(ctx context.Context, s *session, order *structs.CopierOrder) error {
	receiver := &transfer.Receiver{Rsync: RsyncPath, Volumes: movedVolumes(order), Socket: moveSocket, Log: log.Default()}
	defer receiver.Close()
	if err := receiver.Open(); err != nil {
		return err
	}
	s.say(func(*wire.CopierStatus) { s.progress = receiver.Progress })
	for done := 0; ; {
		var told wire.MoveOrder
		if s.await(ctx, func() bool { told = s.status.Told; return told.Round > done }) != nil {
			return endOfMove(ctx)
		}
		report, err := doRound(ctx, s, receiver, told)
		switch {
		case ctx.Err() != nil:
			return endOfMove(ctx)
		case errors.Is(err, errSuperseded):
			continue
		case err != nil:
			return err
		}
		report.Number = told.Round
		log.Printf("Round %d went through %s in %s", told.Round, humanize.IBytes(uint64(report.Bytes)), report.Took.Round(time.Millisecond))
		s.say(func(status *wire.CopierStatus) { status.Round = &report })
		done = told.Round
	}
}

// doRound gives up as soon as the round is no longer wanted, as when its sender has ended.
func doRound(ctx context.Context, s *session, receiver *transfer.Receiver, told wire.MoveOrder) (structs.RoundReport, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		if s.await(ctx, func() bool { return s.status.Told.Round != told.Round }) == nil {
			cancel(errSuperseded)
		}
	})
	if told.Last {
		return receiver.Round(ctx, true, stoppedPatience)
	}
	return receiver.Round(ctx, false, linkPatience)
}
