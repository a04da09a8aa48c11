// Package store is the node's own file: what it must remember across a restart.
//
// Writes are queued, and committed together in the order in which they were made:
// soon, or at once if somebody calls Sync. So a write is never on disk without
// all those before it, and many allocations share one fsync. Values are msgpack,
// by field name. One agent at a time can have the file open.
//
// Open refuses a file that is cut short, overwritten or an older copy of itself.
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
)

type place struct{ table, key string }

// Store is an open file. It is safe for concurrent use.
type Store struct {
	db     *bbolt.DB
	dirty  watch.Notifier
	stop   context.CancelFunc
	writer sync.WaitGroup
	// committing is held for the length of a commit, and guards sum, the checksum of the rows on disk.
	committing sync.Mutex
	sum        uint64

	mu sync.Mutex
	// queued has a nil value for a deletion.
	queued map[place][]byte
	// made counts writes, and saved how many of them are on disk.
	made, saved uint64
}

// Open opens or creates the file. It changes nothing in a file of a newer format, or in one for which it returns an ErrDamaged.
func Open(path string) (*Store, error) {
	if err := checkFile(path); err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errLocked(path)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	s := &Store{db: db, dirty: watch.NewNotifier(), queued: map[place][]byte{}}
	if err := s.begin(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.writer.Go(func() { s.writeLazily(ctx) })
	return s, nil
}

// begin checks the file's content, and stamps it with the format.
func (s *Store) begin() error {
	noted, err := notedCommit(s.db.Path())
	if err != nil {
		return err
	}
	err = s.db.View(func(tx *bbolt.Tx) (err error) {
		s.sum, err = checkRows(tx, noted)
		return err
	})
	if err != nil {
		return err
	}
	return s.commit(map[place][]byte{{metaBucket, versionKey}: []byte(strconv.Itoa(formatVersion))})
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

	err := s.commit(batch)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		maps.Copy(batch, s.queued)
		s.queued = batch
		s.dirty.Notify()
		return fmt.Errorf("write %s: %w", s.db.Path(), err)
	}
	s.saved = made
	return nil
}

func (s *Store) commit(batch map[place][]byte) error {
	sum, number := s.sum, 0
	err := s.db.Update(func(tx *bbolt.Tx) error {
		for at, value := range batch {
			table, key := []byte(at.table), []byte(at.key)
			bucket, err := tx.CreateBucketIfNotExists(table)
			if err != nil {
				return err
			}
			sum += rowSum(table, key, value) - rowSum(table, key, bucket.Get(key))
			if value == nil {
				err = bucket.Delete(key)
			} else {
				err = bucket.Put(key, value)
			}
			if err != nil {
				return err
			}
		}
		number = tx.ID()
		return tx.Bucket([]byte(metaBucket)).Put([]byte(sumKey), encodeSum(tx, sum))
	})
	if err == nil {
		s.sum = sum
		noteCommit(s.db.Path(), number)
	}
	return err
}

func (s *Store) queue(at place, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued[at] = value
	s.made++
	s.dirty.Notify()
}

func (s *Store) writeLazily(ctx context.Context) {
	for ctx.Err() == nil {
		watch.Until(ctx, s.dirty, watch.Never)
		watch.Sleep(ctx, lazyDelay)
		_ = s.Sync() // tried again, and whoever needs the write hears of the error from their own Sync
	}
}
