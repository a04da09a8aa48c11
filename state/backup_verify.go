package state

import (
	"fmt"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// startVerification begins a scheduled verification. On an error it writes nothing.
func (tx *txn) startVerification(b *structs.Backup, id string) error {
	cmd := RestoreOf(b, structs.ReplaceVerify)
	// Whoever could submit the job has asked for it.
	cmd.Key.ID, cmd.Caller = id, structs.Caller{Tenant: true}
	return cmd.apply(tx)
}

// noteVerification records how a verification has ended: failure is empty if it passed. A backup that fails one no longer counts as its slot's last good one.
func (tx *txn) noteVerification(k structs.BackupKey, failure string) {
	b := tx.Backup(k)
	if b == nil {
		return
	}
	tx.changeBackup(b, func(b *structs.Backup) { b.VerifiedAt, b.VerifyError = tx.now, errs.Shorten(failure, errs.MaxMessage) })
	if failure != "" {
		failure = fmt.Sprintf("backup %s failed its verification: %s", k.Short(), errs.Shorten(failure, errs.MaxMessage))
		tx.recordBackup(b, backupFailure(failure))
	}
	if schedule := tx.BackupSchedule(b.Slot()); schedule != nil && schedule.Repository == b.Repository {
		next := tx.withLastGood(new(*schedule))
		next.VerifyError = failure
		backupSchedules.put(tx, next)
	}
}
