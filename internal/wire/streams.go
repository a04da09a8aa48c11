package wire

import (
	"io/fs"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// LogsRequest asks a node for a stream of a task's output.
type LogsRequest struct {
	Alloc  structs.AllocID
	Task   string
	Stderr bool
	// Offset counts from the start of what is kept, or back from its end.
	Offset  int64
	FromEnd bool
	Follow  bool
}

// LogFrame is a piece of a task's output, or of a file.
type LogFrame struct {
	Data   []byte
	File   string
	Offset int64
	// FileEvent says that a followed file has been truncated or deleted.
	FileEvent string `codec:",omitempty"`
}

// MaxFolderEntries bounds the memory that listing one folder takes.
const MaxFolderEntries = 100_000

// FileRequest names something in an allocation's folder.
type FileRequest struct {
	Alloc structs.AllocID
	Path  string
}

// FileInfo describes a file or folder.
type FileInfo struct {
	Name    string
	Size    int64
	Mode    fs.FileMode
	ModTime time.Time
	// ContentType is set only by StatFile, and only for a regular file.
	ContentType string
}

// ReadFileRequest asks for a file's content.
type ReadFileRequest struct {
	File FileRequest
	// Offset counts from the start of the file, or back from its end.
	Offset  int64
	FromEnd bool
	// Limit is the most bytes to read, or zero for all.
	Limit  int64
	Follow bool
}

// ExecRequest asks a node to run a command in a task.
type ExecRequest struct {
	Alloc   structs.AllocID
	Task    string
	Command []string
	TTY     bool
}

// ExecInput is something for the command. It may be empty.
type ExecInput struct {
	Stdin      []byte
	CloseStdin bool
	Size       *TerminalSize
}

// TerminalSize counts characters.
type TerminalSize struct{ Height, Width uint16 }

// ExecOutput has one of its fields set. Ready is the first output, and Exit the last.
type ExecOutput struct {
	Ready          *ExecReady
	Stdout, Stderr []byte
	Exit           *ExecExit
}

// ExecReady is what the server needs to know in order to allow the command.
type ExecReady struct {
	// Isolated is true if the task's driver gives it a file system of its own. A container
	// counts even if it is privileged or has host paths, which the node's settings have to allow.
	Isolated bool
}

// ExecExit says how the command ended.
type ExecExit struct{ Code int }
