package copier

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func init() {
	if !started() {
		return
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func run() error {
	_ = os.WriteFile("/proc/self/comm", []byte(Argument), 0) // only for ps and top
	// It has no memory limit, so the kernel is to kill it before any task.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0)
	signal.Ignore(syscall.SIGHUP) // by which restic asks whether a process exists
	if err := os.Remove(socketPath()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socketPath())
	if err != nil {
		return err
	}
	terminated, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer release()
	ctx, stop := context.WithCancelCause(terminated)
	s := newSession(stop)
	var serving sync.WaitGroup
	serving.Go(func() { s.serve(ctx, listener) })
	defer serving.Wait()
	defer listener.Close()

	result, err := carryOut(ctx, s)
	if errors.Is(err, errReleased) {
		log.Print("Done")
		return nil
	} else if err == nil {
		log.Printf("Done: %d files, %s, of which %s were new to the repository", result.Files, humanize.IBytes(uint64(result.Bytes)), humanize.IBytes(uint64(result.Added)))
	}
	s.end(ctx, result, err)
	return err
}

func carryOut(ctx context.Context, s *session) (result structs.CopyResult, err error) {
	work, err := s.awaitWork(ctx)
	if err != nil {
		return result, err
	}
	order, config := &work.Order, work.Repository
	places, err := confine(order)
	if err != nil {
		return result, errs.Failed("", "the copier cannot keep a volume's links from being followed, which takes Linux 5.14: %v", err)
	}
	switch order.Kind {
	case structs.CopySend:
		return result, send(ctx, order)
	case structs.CopyReceive:
		return result, receive(ctx, s, order)
	}
	log.Printf("Starting %s (%s) with repository %q at %s", order.Key.Name, order.Kind, config.Name, config.URL)
	options := restic.Options{Program: ResticPath, Scratch: filepath.Join(drivers.LocalPath, Scratch), Log: os.Stderr, Team: work.Team, Member: work.Member}
	if config.Folder() != "" {
		options.FolderAt = FolderPath
	}
	if err := os.MkdirAll(options.Scratch, 0o700); err != nil {
		return result, err
	}
	r, err := restic.New(config, options)
	if err != nil {
		return result, err
	}
	defer r.Close()
	s.say(func(*wire.CopierStatus) { s.progress = r.Progress })

	// A restore finds its own backup or none, whichever repository that is.
	if !order.Kind.Reads() || config.ID == "" {
		id, err := r.Open(ctx, order.Kind == structs.CopyBackup)
		if err != nil {
			return result, err
		}
		if err := s.opened(ctx, id); err != nil {
			return result, err
		}
	}
	switch order.Kind {
	case structs.CopyBackup:
		return backUp(ctx, s, r, order, places)
	case structs.CopyRestore, structs.CopyVerify:
		return r.Restore(ctx, order.Backup, order.Volumes, places, order.Kind == structs.CopyVerify)
	case structs.CopyForget:
		return result, r.Forget(ctx, order.Forget)
	}
	return result, fmt.Errorf("this node's copier cannot %s: upgrade it", order.Kind)
}

func backUp(ctx context.Context, s *session, r *restic.Repository, order *structs.CopierOrder, places restic.Places) (result structs.CopyResult, err error) {
	manifest := order.Manifest
	for _, v := range order.Volumes {
		manifest.Volume(v.Name).Attachment = v.Capability.AttachmentMode
	}
	var drafted int64
	if order.Shares != "" {
		if drafted, err = r.Draft(ctx, manifest, places); err != nil {
			return result, err
		}
		log.Print("The first pass is done; waiting for the tasks to be paused")
		if err := s.reach(ctx, structs.CopierAwaitsPause); err != nil {
			return result, err
		}
		manifest.At = time.Now().UTC()
	}
	take, err := r.Write(ctx, manifest, places)
	if err != nil {
		return result, err
	}
	if order.PhaseAfter(structs.CopierRunning) != structs.CopierDone {
		log.Print("Waiting for word that nothing has written to the volumes meanwhile")
		if err := s.reach(ctx, structs.CopierAwaitsWord); err != nil {
			return result, err
		}
	}
	result, err = r.Commit(ctx, take)
	result.Added += drafted
	return result, err
}
