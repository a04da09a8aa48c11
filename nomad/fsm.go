package nomad

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/nomad/internal/raftstore"
	"github.com/pannier-io/pannier/nomad/internal/seal"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// fsm applies Raft's log to the state. Raft calls it from one goroutine.
type fsm struct {
	state *state.Store
	key   *seal.Key
	fail  func(error)
	// halted is set by an entry that cannot be read or applied. To skip it would split the
	// state, so nothing more is applied, and no snapshot is taken.
	halted error
	// bootstrapInLog is true if the log held the first token when the server started.
	bootstrapInLog bool

	mu          sync.RWMutex
	subscribers []*func(*state.Changes)
}

func newFSM(key *seal.Key, fail func(error)) *fsm {
	return &fsm{state: state.NewStore(), key: key, fail: fail}
}

func (f *fsm) encode(now time.Time, cmd state.Command) ([]byte, error) {
	plain, err := state.Encode(f.state.Snapshot().Format(), now, cmd)
	return f.key.Seal(plain), err
}

func (f *fsm) decode(entry *raft.Log) (now time.Time, cmd state.Command, err error) {
	plain, err := f.key.Open(entry.Data)
	if err == nil {
		now, cmd, err = state.Decode(plain)
	}
	if err != nil {
		err = fmt.Errorf("log entry %d: %w", entry.Index, err)
	}
	return now, cmd, err
}

var _ raft.BatchingFSM = (*fsm)(nil)

func (f *fsm) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch answers each command with a state.Result, for the server that proposed it.
func (f *fsm) ApplyBatch(logs []*raft.Log) []any {
	answers := make([]any, len(logs))
	entries, answerOf := make([]state.Entry, 0, len(logs)), make([]*any, 0, len(logs))
	for i, log := range logs {
		if log.Type != raft.LogCommand {
			continue
		}
		now, cmd, err := f.decode(log)
		if err != nil {
			f.halt(err)
		}
		if f.halted != nil {
			answers[i] = state.Result{Err: f.halted}
			continue
		}
		entries, answerOf = append(entries, state.Entry{Index: log.Index, At: now, Command: cmd}), append(answerOf, &answers[i])
	}
	results, err := f.state.ApplyAll(entries)
	if err != nil {
		f.halt(err)
		for _, answer := range answerOf {
			*answer = state.Result{Err: errs.Errorf(errs.Uncertain, "the write is stored, but the leader has stopped at it or beside it: see its log")}
		}
	}
	for i, result := range results {
		if *answerOf[i] = result; result.Err == nil {
			f.publish(result.Changes)
		}
	}
	return answers
}

func (f *fsm) halt(err error) {
	if f.halted == nil {
		f.halted = err
		f.fail(err)
	}
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	return fsmSnapshot{f.state.Snapshot(), f.key}, f.halted
}

func (f *fsm) Restore(r io.ReadCloser) error {
	defer r.Close()
	if err := restoreInto(f.state, f.key, r); err != nil {
		if _, newer := errors.AsType[*state.NewerFormatError](err); newer {
			f.fail(err)
		}
		return err
	}
	f.publish(nil)
	return nil
}

func restoreInto(store *state.Store, key *seal.Key, r io.Reader) error {
	plain, err := key.OpenStream(r)
	if err != nil {
		return err
	}
	return store.Restore(plain)
}

// load restores the newest snapshot, and checks that every later entry can be
// read, so that a wrong key or an old binary stops before anything has changed.
func (f *fsm) load(store *raftstore.Store) error {
	snapshots, err := store.Snapshots.List()
	if err != nil {
		return err
	}
	next := uint64(1)
	if len(snapshots) > 0 {
		_, r, err := store.Snapshots.Open(snapshots[0].ID)
		if err == nil {
			err = f.Restore(r)
		}
		if err != nil {
			return fmt.Errorf("snapshot %s: %w", snapshots[0].ID, err)
		}
		next = snapshots[0].Index + 1
	}
	last, err := store.Log.LastIndex()
	for ; err == nil && next <= last; next++ {
		var entry raft.Log
		if err := store.Log.GetLog(next, &entry); err != nil {
			return fmt.Errorf("log entry %d: %w", next, err)
		}
		if entry.Type == raft.LogCommand {
			var cmd state.Command
			_, cmd, err = f.decode(&entry)
			if put, ok := cmd.(*state.PutToken); ok && put.Bootstrap {
				f.bootstrapInLog = true
			}
		}
	}
	return err
}

func (f *fsm) subscribe(notify func(*state.Changes)) (cancel func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers = append(f.subscribers, &notify)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.subscribers = slices.DeleteFunc(f.subscribers, func(other *func(*state.Changes)) bool { return other == &notify })
	}
}

func (f *fsm) publish(changes *state.Changes) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, notify := range f.subscribers {
		(*notify)(changes)
	}
}

type fsmSnapshot struct {
	state *state.Snapshot
	key   *seal.Key
}

// Persist leaves the sink for Raft to close or cancel.
func (s fsmSnapshot) Persist(sink raft.SnapshotSink) error {
	return s.key.SealStream(sink, s.state.Persist)
}

func (fsmSnapshot) Release() {}
