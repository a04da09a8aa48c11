// Package store is the node's own file: what it must remember across a restart.
//
// Writes are queued, and committed together in the order in which they were made:
// soon, or at once if somebody calls Sync. So a write is never on disk without
// all those before it, and many allocations share one fsync. Values are msgpack,
// by field name. One agent at a time can have the file open.
package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/pannier-io/pannier/client/internal/watch"
)

const (
	formatVersion = 1
	metaBucket    = "meta"
	versionKey    = "format-version"

	// lazyDelay keeps writes that nobody waits for out of the way of those that somebody does.
	lazyDelay = 250 * time.Millisecond
	lockWait  = time.Second
)

type place struct{ table, key string }

// Store is an open file. It is safe for concurrent use.
type Store struct {
	db     *bbolt.DB
	dirty  watch.Bell
	stop   context.CancelFunc
	writer sync.WaitGroup
	// committing is held for the length of a commit.
	committing sync.Mutex

	mu sync.Mutex
	// queued has a nil value for a deletion.
	queued map[place][]byte
	// made counts writes, and saved how many of them are on disk.
	made, saved uint64
}

// Open opens or creates the file. It changes nothing in a file of a newer format.
func Open(path string) (*Store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is locked: another agent is using this data folder", path)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if err := db.Update(checkFormat); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{db: db, dirty: watch.NewBell(), stop: stop, queued: map[place][]byte{}}
	s.writer.Go(func() { s.writeLazily(ctx) })
	return s, nil
}

func checkFormat(tx *bbolt.Tx) error {
	meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	known := strconv.Itoa(formatVersion)
	switch found := meta.Get([]byte(versionKey)); {
	case found == nil:
		return meta.Put([]byte(versionKey), []byte(known))
	case string(found) != known:
		return fmt.Errorf("it has format version %.20q, and this version of Pannier reads only version %s; run a newer one", found, known)
	}
	return nil
}

// Close commits what is queued, and closes the file.
func (s *Store) Close() error {
	s.stop()
	s.writer.Wait()
	return errors.Join(s.Sync(), s.db.Close())
}

// Sync returns nil once every earlier write is on disk. Writes that fail stay queued.
func (s *Store) Sync() error {
	s.mu.Lock()
	wanted := s.made
	s.mu.Unlock()

	s.committing.Lock()
	defer s.committing.Unlock()
	s.mu.Lock()
	if s.saved >= wanted {
		s.mu.Unlock()
		return nil
	}
	batch, made := s.queued, s.made
	s.queued = map[place][]byte{}
	s.mu.Unlock()

	err := s.db.Update(func(tx *bbolt.Tx) error { return apply(tx, batch) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		maps.Copy(batch, s.queued)
		s.queued = batch
		s.dirty.Ring()
		return fmt.Errorf("write %s: %w", s.db.Path(), err)
	}
	s.saved = made
	return nil
}

func apply(tx *bbolt.Tx, batch map[place][]byte) error {
	for at, value := range batch {
		bucket, err := tx.CreateBucketIfNotExists([]byte(at.table))
		if err != nil {
			return err
		}
		if value == nil {
			err = bucket.Delete([]byte(at.key))
		} else {
			err = bucket.Put([]byte(at.key), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) queue(at place, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued[at] = value
	s.made++
	s.dirty.Ring()
}

func (s *Store) writeLazily(ctx context.Context) {
	for ctx.Err() == nil {
		watch.Until(ctx, s.dirty, watch.Never)
		watch.Sleep(ctx, lazyDelay)
		_ = s.Sync() // tried again, and whoever needs the write hears of the error from their own Sync
	}
}
