package errs

import "fmt"

// The reasons for which a backup, a restore or a move fails. They are stored.
const (
	ReasonWrongPassword         Reason = "wrong-password"
	ReasonRepositoryMissing     Reason = "repository-missing"
	ReasonRepositoryUnreachable Reason = "repository-unreachable"
	ReasonRepositoryFull        Reason = "repository-full"
	ReasonRepositoryLocked      Reason = "repository-locked"
	// ReasonOtherRepository is a URL that leads to another repository than it used to.
	ReasonOtherRepository Reason = "other-repository"
	ReasonNoRestic        Reason = "no-restic"
	ReasonNoRsync         Reason = "no-rsync"
	ReasonNoBackup        Reason = "no-backup"
	// ReasonDamaged is data that the repository has lost, or that fails its checksum.
	ReasonDamaged Reason = "damaged"
	// ReasonUnreadable is a volume of which some part could not be read.
	ReasonUnreadable Reason = "unreadable"
	ReasonVolumeFull Reason = "volume-full"
	// ReasonDiffers is a restored volume that is not as the backup describes it.
	ReasonDiffers Reason = "differs"
	// ReasonCopierLost is a copier that ended with no word, ReasonCopierStopped one that
	// was told to, and ReasonCopierStuck one that could not start.
	ReasonCopierLost    Reason = "copier-lost"
	ReasonCopierStopped Reason = "copier-stopped"
	ReasonCopierStuck   Reason = "copier-stuck"
)

// Failed returns a Final error with the reason.
func Failed(reason Reason, format string, args ...any) error {
	return &Error{Class: Final, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
