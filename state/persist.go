package state

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/pannier-io/pannier/structs/workload"
)

// Persist writes the whole state in msgpack: the cluster's format, then each row after
// the number of its table, then a zero.
func (s *Snapshot) Persist(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	enc := codec.NewEncoder(buffered, handle)
	if err := enc.Encode(s.Format()); err != nil {
		return err
	}
	for _, t := range tables() {
		if t.tableID() == allocTable {
			if err := s.persistJobVersions(enc); err != nil {
				return err
			}
		}
		if err := t.persist(s, enc); err != nil {
			return err
		}
	}
	if err := enc.Encode(endOfSnapshot); err != nil {
		return err
	}
	return buffered.Flush()
}

func (t *table[T]) persist(s *Snapshot, enc *codec.Encoder) error {
	for row := range t.all(s) {
		if err := errors.Join(enc.Encode(t.id), enc.Encode(row)); err != nil {
			return fmt.Errorf("write a row of %s: %w", t.name, err)
		}
	}
	return nil
}

// persistJobVersions writes each version that allocations run once, however many share it.
func (s *Snapshot) persistJobVersions(enc *codec.Encoder) error {
	written := map[JobVersion]bool{}
	for alloc := range allocs.all(s) {
		version := JobVersion{alloc.JobKey(), alloc.JobIndex}
		if current := s.Job(version.Job); written[version] || current != nil && current.ModifyIndex == version.Index {
			continue
		}
		written[version] = true
		if err := errors.Join(enc.Encode(jobVersionTable), enc.Encode(alloc.Job)); err != nil {
			return fmt.Errorf("write a version of job %s: %w", version.Job, err)
		}
	}
	return nil
}

// Restore replaces the state with what Persist wrote. If it returns an error, nothing has changed.
func (s *Store) Restore(r io.Reader) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the snapshot is damaged: %v", p)
		}
	}()
	dec := codec.NewDecoder(bufio.NewReader(r), handle)
	var format int
	if err := dec.Decode(&format); err != nil {
		return fmt.Errorf("read the snapshot's format: %w", err)
	}
	if format > Format {
		return &NewerFormatError{format}
	}
	in := restorer{Snapshot: *newDatabase().begin(), dec: dec, versions: map[JobVersion]*workload.Job{}}
	if err := in.readRows(); err != nil {
		return fmt.Errorf("the snapshot is damaged: %w", err)
	}
	in.commit()
	close(s.current.Swap(in.db).abandoned)
	return nil
}

type restorer struct {
	Snapshot
	dec      *codec.Decoder
	versions map[JobVersion]*workload.Job
	// last is the row that was read before, of any table.
	last any
}

func (in *restorer) readRows() error {
	readers := map[tableID]func(*restorer) error{}
	for _, t := range tables() {
		readers[t.tableID()] = t.restore
	}
	readers[jobVersionTable], readers[allocTable] = (*restorer).readJobVersion, (*restorer).readAlloc
	for {
		var id tableID
		if err := in.dec.Decode(&id); err != nil {
			return err
		}
		switch {
		case id == endOfSnapshot && metas.get(&in.Snapshot, metaKey) == nil:
			return errors.New("it has no header row")
		case id == endOfSnapshot:
			return nil
		case readers[id] == nil:
			return fmt.Errorf("it has the unknown table %d", id)
		}
		if err := readers[id](in); err != nil {
			return err
		}
	}
}

func (t *table[T]) restore(in *restorer) error {
	row := new(T)
	if err := in.dec.Decode(row); err != nil {
		return fmt.Errorf("a row of %s: %w", t.name, err)
	}
	if last, alike := in.last.(*T); alike && t.share != nil {
		t.share(row, last)
	}
	t.rewrite(&in.Snapshot, row)
	in.last = row
	return nil
}

func (in *restorer) readJobVersion() error {
	job := new(workload.Job)
	if err := in.dec.Decode(job); err != nil {
		return fmt.Errorf("a job version: %w", err)
	}
	in.versions[JobVersion{job.Key(), job.ModifyIndex}] = job
	return nil
}

func (in *restorer) readAlloc() error {
	alloc := new(workload.Allocation)
	if err := in.dec.Decode(alloc); err != nil {
		return fmt.Errorf("an allocation: %w", err)
	}
	if alloc.Job = in.versions[JobVersion{alloc.JobKey(), alloc.JobIndex}]; alloc.Job == nil {
		alloc.Job = in.Job(alloc.JobKey())
	}
	if alloc.Job == nil || alloc.Job.ModifyIndex != alloc.JobIndex {
		return fmt.Errorf("allocation %s has no job", alloc.ID)
	}
	allocs.rewrite(&in.Snapshot, alloc)
	return nil
}
