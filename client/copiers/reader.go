package copiers

import (
	"context"
	"os"
	"time"

	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	maxReads    = 2
	readTimeout = 5 * time.Minute
)

// Reader tells the leader what repositories hold. It writes nothing to them, and so needs no copier.
type Reader struct {
	scratch string
	turns   chan struct{}
}

// NewReader takes a folder for its temporary files, and removes what an earlier agent has left there.
func NewReader(scratch string) *Reader {
	_ = os.RemoveAll(scratch) // then it only takes room
	return &Reader{scratch: scratch, turns: make(chan struct{}, maxReads)}
}

// Serve answers wire.ReadRepository.
func (r *Reader) Serve(ctx context.Context, request *wire.RepositoryRequest, emit func(*wire.RepositoryFrame) error) error {
	config := request.Repository
	if config == nil {
		return errs.Errorf(errs.Invalid, "no repository is named")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errs.Failed(errs.ReasonRepositoryUnreachable, "repository %q was not read within %s", config.Name, readTimeout))
	defer cancel()
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	id, manifests, err := r.read(ctx, config, request.Backup)
	if err == nil {
		err = emit(&wire.RepositoryFrame{ID: id})
	}
	for i := 0; i < len(manifests) && err == nil; i++ {
		err = emit(&wire.RepositoryFrame{Manifest: manifests[i]})
	}
	return err
}

func (r *Reader) read(ctx context.Context, config *structs.Repository, backup string) (id string, manifests []*structs.Manifest, err error) {
	if folder := config.Folder(); folder != "" {
		if err := restic.PrepareFolder(folder, false); err != nil {
			return "", nil, err
		}
	}
	if err := os.MkdirAll(r.scratch, 0o700); err != nil {
		return "", nil, err
	}
	repository, err := restic.New(config, restic.Options{Scratch: r.scratch})
	if err != nil {
		return "", nil, err
	}
	defer repository.Close()
	if id, err = repository.Open(ctx, false); err != nil {
		return "", nil, err
	}
	if backup == "" {
		manifests, err = repository.Backups(ctx)
		return id, manifests, err
	}
	manifest, err := repository.Manifest(ctx, backup)
	return id, []*structs.Manifest{manifest}, err
}
