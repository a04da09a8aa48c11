package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// MayClaim reports whether the job may use the volume. Only its own copier may use a new disk.
func (s *Snapshot) MayClaim(job *workload.Job, v *structs.Volume) bool {
	r := s.ReplacementOf(v)
	if fresh := v.Swapped().Role == structs.RoleFresh; !fresh || r == nil {
		return !fresh
	}
	copier := s.Copier(r.CopierKey())
	return copier != nil && copier.JobKey() == job.Key()
}

func (c *StartRestore) repositoryKey() structs.RepositoryKey {
	return structs.RepositoryKey{Namespace: c.Key.Namespace, Name: c.Repository}
}

// checkReadable refuses a backup that is not whole, or that no copier could read.
func (s *Snapshot) checkReadable(c *StartRestore) error {
	if b := s.backupIn(c.Key.Namespace, c.Repository, c.Backup); b != nil && !b.InDoubt() && b.CheckGood() != nil {
		return b.CheckGood()
	}
	if c.Repository == "" {
		return nil
	}
	r, err := s.NeedRepository(c.repositoryKey())
	if err != nil {
		return err
	}
	return s.NeedRepositorySecrets(r)
}

func (tx *txn) startFilling(r *structs.Replacement) error {
	order := structs.CopierOrder{Key: r.CopierKey(), Kind: structs.CopyRestore, Repository: r.Repository, Backup: r.Backup}
	switch r.Kind {
	case structs.ReplaceVerify:
		order.Kind = structs.CopyVerify
	case structs.ReplaceMove:
		order.Kind, order.Move, order.Node = structs.CopyReceive, r.Key.ID, r.Move.Node
	}
	for _, part := range r.Parts {
		order.Volumes = append(order.Volumes, structs.CopierVolume{Name: part.Source, Volume: part.Fresh, Capability: part.Capability, MountOptions: part.MountOptions})
	}
	return tx.startCopier(order)
}

// awaitFilling waits for the copier, which is done only once the data is synced.
func (s *Snapshot) awaitFilling(r *structs.Replacement) (step ReplacementStep, waits bool) {
	switch copier := s.Copier(r.CopierKey()); {
	case copier == nil:
		return failWith("its copier was removed"), true
	case copier.Phase == structs.CopierFailed:
		return failWith("%s", copier.Failure.Message), true
	case copier.Phase == structs.CopierWaiting:
		return waitFor("its copier: %s", s.CopierWaitsFor(copier)), true
	case copier.Phase != structs.CopierDone:
		return waitFor("its copier, allocation %s, to fill the new disks", copier.Alloc.Short()), true
	}
	return step, false
}
