package backups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Scope says where a caller looks for backups.
type Scope struct {
	// Repository may be empty, for any of the namespace's.
	Namespace, Repository string
	// May reports whether the caller could do the same in another namespace, whose backups a repository may hold too.
	May func(namespace string) bool
}

func (in Scope) has(m *structs.Manifest) bool {
	return m.Namespace == in.Namespace || in.May(m.Namespace)
}

// recorded returns the one backup in the state whose ID is, or starts with, the text, or nil.
func recorded(snap *state.Snapshot, namespace, repository, idOrPrefix string) (found *structs.Backup, err error) {
	if err := structs.ValidateID("the backup's ID", idOrPrefix); err != nil {
		return nil, err
	}
	for b := range snap.Backups(state.Page{Namespace: namespace, Prefix: idOrPrefix}) {
		switch {
		case cmp.Or(repository, b.Repository) != b.Repository:
		case found != nil:
			return nil, errAmbiguous(idOrPrefix, found, b)
		default:
			found = b
		}
	}
	return found, nil
}

func errAmbiguous(prefix string, a, b *structs.Backup) error {
	return errs.Errorf(errs.Invalid, "%q matches more than one backup, such as %s and %s", prefix, a.Key.ID, b.Key.ID)
}

// Find returns a backup by its ID or the start of that: from the state, or else from a repository.
// One that only a repository has comes as a row that is not stored.
func (s *Service) Find(ctx context.Context, in Scope, idOrPrefix string) (*structs.Backup, error) {
	snap, namespace, repository := s.cluster.Snapshot(), in.Namespace, in.Repository
	found, err := recorded(snap, namespace, repository, idOrPrefix)
	if found != nil && found.InDoubt() {
		if m, err := s.repositories.Manifest(ctx, found.RepositoryKey(), found.Key.ID); err == nil {
			return foundFor(found, m), nil
		}
	}
	if found != nil || err != nil {
		return found, err
	}
	if repository != "" {
		if _, err := snap.NeedRepository(structs.RepositoryKey{Namespace: namespace, Name: repository}); err != nil {
			return nil, err
		}
	}
	var unread error
	for r := range snap.Repositories(state.Page{Namespace: namespace}) {
		if cmp.Or(repository, r.Name) != r.Name {
			continue
		}
		switch m, err := s.repositories.Manifest(ctx, r.Key(), idOrPrefix); {
		case errs.ClassOf(err) == errs.NotFound, err == nil && !in.has(m):
		case err != nil:
			unread = cmp.Or(unread, err)
		case m.ID == idOrPrefix:
			return structs.FoundBackup(r.Key(), m), nil
		case found != nil && found.Key.ID != m.ID:
			return nil, errAmbiguous(idOrPrefix, found, structs.FoundBackup(r.Key(), m))
		default:
			found = structs.FoundBackup(r.Key(), m)
		}
	}
	if found == nil {
		return nil, cmp.Or(unread, errs.Errorf(errs.NotFound, "backup not found: %q in namespace %.140q", idOrPrefix, namespace))
	}
	return found, nil
}

// foundFor takes the place of a row that is in doubt. Only a backup that is whole and of one instant has a manifest.
func foundFor(row *structs.Backup, m *structs.Manifest) *structs.Backup {
	b := structs.FoundBackup(row.RepositoryKey(), m)
	b.Held = true
	return b
}

// InRepository lists, by ID, the backups that the state has in a repository and those that only the repository has.
// missing holds the IDs of those that count as good, and that it lacks.
func (s *Service) InRepository(ctx context.Context, in Scope) (all []*structs.Backup, missing map[string]bool, err error) {
	before, k := s.cluster.Snapshot(), structs.RepositoryKey{Namespace: in.Namespace, Name: in.Repository}
	if _, err := before.NeedRepository(k); err != nil {
		return nil, nil, err
	}
	manifests, err := s.repositories.Backups(ctx, k)
	if err != nil {
		return nil, nil, err
	}
	missing, byID := map[string]bool{}, map[string]*structs.Backup{}
	for b := range s.cluster.Snapshot().RepositoryBackups(k) {
		byID[b.Key.ID] = b
		was := before.Backup(b.Key)
		missing[b.Key.ID] = b.Phase == structs.BackupGood && was != nil && was.Phase == structs.BackupGood
	}
	for _, m := range manifests {
		delete(missing, m.ID)
		if row := byID[m.ID]; row == nil && in.has(m) {
			byID[m.ID] = structs.FoundBackup(k, m)
		} else if row != nil && row.InDoubt() {
			byID[m.ID] = foundFor(row, m)
		}
	}
	all = slices.SortedFunc(maps.Values(byID), func(a, b *structs.Backup) int { return strings.Compare(a.Key.ID, b.Key.ID) })
	return all, missing, nil
}

// Delete asks for a backup to be deleted, and does not wait for that. It returns the backup as it was found.
func (s *Service) Delete(ctx context.Context, in Scope, idOrPrefix string) (*structs.Backup, uint64, error) {
	b, err := s.Find(ctx, in, idOrPrefix)
	if err != nil {
		return nil, 0, err
	}
	if shortest := len(b.Key.Short()); len(idOrPrefix) < shortest {
		return nil, 0, errs.Errorf(errs.Invalid, "%q is too short to delete a backup by: give at least %d characters of its ID", idOrPrefix, shortest)
	}
	// Its own namespace would go on counting it as good.
	if owner := b.Manifest.Namespace; owner != in.Namespace && s.cluster.Snapshot().Backup(structs.BackupKey{Namespace: owner, ID: b.Key.ID}) != nil {
		return nil, 0, errs.Errorf(errs.Conflict, "backup %s is on record in namespace %q: delete it there", b.Key.Short(), owner)
	}
	index, err := leader.Index(s.cluster.Commit(ctx, &state.DeleteBackup{Backup: b.Key, Repository: b.Repository}))
	return b, index, err
}
