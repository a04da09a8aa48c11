// Package copier is the process that carries out one order: a backup, a restore, a verification, a clean-up, or one end of a move.
//
// It is the agent's own binary, run under a supervisor in the sandbox of an exec task, but as root. It outlives
// its agent. It listens on a socket, through which the agent passes its status to the leader and the replies
// back. So its secrets are in no file, no command line and no job. It exits once its end is in the state.
package copier

import (
	"os"
	"path/filepath"

	"github.com/pannier-io/pannier/client/drivers"
)

// What the process and its agent agree on. Copiers outlive upgrades, so none of it changes.
const (
	// Argument is the only one of a process that is to be a copier.
	Argument = "pannier-copier"
	// Socket is in the task's secrets folder. It carries gobs: wire.CopierStatus out, and wire.CopierReply in.
	// A status is sent at once, after each reply, and whenever there is news.
	Socket = "copier.sock"
	// MoveSocket is beside it. A sender listens there, and so does a receiver's agent, which passes each connection on to the sender's.
	MoveSocket = "move.sock"
	// Scratch is in the task's local folder, and is for the agent to remove.
	Scratch = "scratch"
	// ResticPath and FolderPath are where the sandbox has restic, and a repository that is a folder.
	ResticPath = "/restic"
	FolderPath = "/repository"
	// RsyncPath is where it has rsync. A sender may have a folder for btrfs snapshots at SnapshotsPath.
	RsyncPath     = "/rsync"
	SnapshotsPath = "/snapshots"
)

func socketPath() string { return filepath.Join(drivers.SecretsPath, Socket) }

func started() bool { return len(os.Args) == 2 && os.Args[1] == Argument }
