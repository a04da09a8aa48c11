package nomad

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/nomad/archive"
	"github.com/pannier-io/pannier/nomad/internal/seal"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// Backup is the whole state as one file.
type Backup struct {
	Info archive.Info
	Data []byte
}

// SaveBackup returns a backup that holds every write acknowledged so far. With a secrets
// key file it is sealed whole, and brings along the keys that its secrets need.
func (s *Server) SaveBackup(ctx context.Context) (*Backup, error) {
	t := s.term.Load()
	if t == nil {
		return nil, leader.ErrNotLeader
	}
	return s.saveBackup(ctx, t, s.fsm.key)
}

// collectForRepository leaves the secrets key file out of it: restic encrypts the backup, and the repository's file is to be enough.
func (s *Server) collectForRepository(ctx context.Context, t leader.Term) (*statebackup.Contents, error) {
	backup, err := s.saveBackup(ctx, t, nil)
	if err != nil {
		return nil, err
	}
	// No key is ever dropped, so those of a later moment open the state.
	keys, err := s.Keys.Export(ctx)
	if err != nil {
		return nil, err
	}
	contents := &statebackup.Contents{State: backup.Data}
	if s.config.Authority != nil {
		contents.Authority = s.config.Authority.Pair()
	}
	contents.Keys, err = json.Marshal(struct{ Keys []keyring.Key }{keys})
	return contents, err
}

// saveBackup seals the backup whole, unless fileKey is nil.
func (s *Server) saveBackup(ctx context.Context, t leader.Term, fileKey *seal.Key) (*Backup, error) {
	if err := t.Verify(ctx); err != nil {
		return nil, err
	}
	snap := t.Snapshot()
	var content bytes.Buffer
	if err := fileKey.SealStream(&content, snap.Persist); err != nil {
		return nil, err
	}
	info := archive.Info{
		Format: snap.Format(), Index: snap.Index(), Size: int64(content.Len()),
		Sealed: fileKey != nil, Version: version.Number(), CreatedAt: s.Cluster().Now(),
	}
	var err error
	if info.NeedsKeys, info.SealedKeys, err = s.Keys.ForBackup(snap, info.Sealed); err != nil {
		return nil, err
	}
	data, err := archive.Pack(info, content.Bytes())
	return &Backup{info, data}, err
}

// RestoreBackup replaces the state of the whole cluster, and starts a new
// epoch. A file that is damaged anywhere changes nothing.
func (s *Server) RestoreBackup(ctx context.Context, r io.Reader) error {
	return s.RestoreBackupKeeping(ctx, r, nil)
}

// RestoreBackupKeeping is RestoreBackup, but the token, which may be nil, is added to the backup's.
func (s *Server) RestoreBackupKeeping(ctx context.Context, r io.Reader, token *acl.Token) error {
	if !s.Leading() {
		return leader.ErrNotLeader
	}
	var content bytes.Buffer
	info, err := archive.Unpack(r, &content)
	if err != nil {
		return err
	}
	scratch := state.NewStore()
	if err := restoreInto(scratch, s.fsm.key, &content); err != nil {
		return errs.Errorf(errs.Invalid, "the backup cannot be restored: %v", err)
	}
	if err := cmp.Or(s.Cluster().Snapshot().NeedFormat(state.Format), s.store.CheckRoom(int(info.Size))); err != nil {
		return s.Members.NameOldServer(err)
	}
	if err := s.Keys.PrepareRestore(ctx, scratch.Snapshot(), info.SealedKeys); err != nil {
		return err
	}
	outcome := make(chan error, 1)
	select {
	case s.betweenTerms <- func() { outcome <- s.install(scratch, token) }:
	case <-ctx.Done():
		return errs.Errorf(errs.Unavailable, "nothing was restored: %v", context.Cause(ctx))
	case <-s.ctx.Done():
		return errStopped
	}
	if err := <-outcome; err != nil {
		return err
	}
	s.logger.Warn("restored a backup", "taken", info.CreatedAt, "index", info.Index)
	// The restore stands whether or not the next term starts in time.
	_, _ = s.AwaitLeader(ctx)
	return nil
}

// install runs between two terms, so that no loop carries a decision from the old state into the new.
func (s *Server) install(restored *state.Store, token *acl.Token) error {
	index := max(restored.Snapshot().Index(), s.raft.LastIndex())
	// The epoch is taken from the stamp, and must rise even if the clock has been set back.
	now := s.Cluster().Now()
	if last := time.Unix(0, int64(s.Cluster().Snapshot().Epoch())+1); now.Before(last) {
		now = last
	}
	// A backup of format 1 has no cluster ID. The disks made since were named by the present one.
	raise := &state.RaiseFormat{Format: state.Format, ClusterID: s.Cluster().Snapshot().ClusterID()}
	apply := func(cmd state.Command) error {
		_, err := restored.Apply(index+1, now, cmd)
		return err
	}
	epoch := state.NewEpoch(restored.Snapshot(), s.Cluster().Snapshot())
	if epoch.Access != nil {
		epoch.Access.Restorer = token
	}
	for _, cmd := range []state.Command{raise, epoch} {
		if err := apply(cmd); err != nil {
			return err
		}
	}
	if err := s.Keys.Adopt(restored.Snapshot, apply); err != nil {
		return err
	}
	var content bytes.Buffer
	if err := s.fsm.key.SealStream(&content, restored.Snapshot().Persist); err != nil {
		return err
	}
	meta := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Index: index, Size: int64(content.Len())}
	return s.classifyRaftError(s.raft.Restore(meta, &content, 0))
}
