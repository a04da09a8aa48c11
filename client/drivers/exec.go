package drivers

import (
	"io"

	"github.com/pannier-io/pannier/structs/errs"
)

// ExecSpec describes a command to run inside a task.
type ExecSpec struct {
	// Command is a program and its arguments. A bare name is looked for along the task's PATH.
	Command []string
	// TTY gives the command a terminal, whose output all goes to Stdout.
	TTY bool
	// Stdin may be nil. Its end is passed on, to a terminal as Ctrl-D. Any other error
	// kills the command, which then sees no end of its input, as when the context ends.
	// A Read cannot be interrupted, so one may outlast the command, until the caller ends it.
	Stdin io.Reader
	// Stdout and Stderr may be nil, and may be written at the same time. A failed
	// Write ends the command. One that blocks must return when the context ends.
	Stdout, Stderr io.Writer
	// Resize may be nil. A size that waits in it is the terminal's first.
	Resize <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct{ Rows, Columns uint16 }

// ErrNotRunning is the answer of a task that has not started, or has ended.
var ErrNotRunning = errs.Errorf(errs.Conflict, "the task is not running")
