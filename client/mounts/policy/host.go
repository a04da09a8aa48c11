package policy

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Config is all that a manager can reach. Its functions must not block.
type Config struct {
	// Dir holds a folder of mounts for each plugin. Its path has no symbolic links.
	Dir string
	// MovedDirs are former places of Dir. What is mounted there is undone.
	MovedDirs []string

	Runtime Runtime
	File    File
	Kernel  Kernel
	Plugins Plugins
	Logger  hclog.Logger

	// Report and Usage pass the node's word on to the servers.
	Report func(structs.ClaimReport)
	Usage  func(structs.VolumeUsage)
	// Recovered, if set, hears that Recovering has turned false.
	Recovered func()
}

// Runtime is time, chance and goroutines.
type Runtime interface {
	Now() time.Time
	// Jitter is drawn from [0, 1).
	Jitter() float64
	// Go starts a goroutine, which the runtime's owner waits for.
	Go(func())
	// Wait waits for the context, for the channel (which may be nil) to close, or for the time unless that is zero.
	Wait(ctx context.Context, changed <-chan struct{}, until time.Time)
}

// Saved is what an agent finds of the one before it. The first three maps must not be nil.
type Saved struct {
	Records  map[string]*Record
	Released map[string]*Release
	Uses     map[string]*structs.DiskUse
	// Lost is true if the node has had another file than this.
	Lost bool
	// Copies are those that are whole.
	Copies []*Record
}

// File is the node's own storage. A Put of nil removes the row. Puts do not block, and reach the disk in order: soon, or by the end of Sync.
type File interface {
	PutRecord(key string, r *Record)
	PutRelease(key string, r *Release)
	PutUse(key string, use *structs.DiskUse)
	ClearLost()
	Sync() error
	// WriteCopy and RemoveCopy keep a record outside the file, and are not synced.
	WriteCopy(*Record) error
	RemoveCopy(structs.ClaimKey) error
}

// Presence is what is at the path of a mount.
type Presence int

// The answers.
const (
	// Absent is nothing, or a bare folder or file.
	Absent Presence = iota
	// Live is a volume, whether it works or not.
	Live
)

// The answers to a probe, besides nil and the kernel's own errors.
var (
	ErrNotMounted = errors.New("nothing is mounted")
	ErrNoDevice   = errors.New("the block device is gone")
	ErrNoAnswer   = errors.New("the mount does not answer")
)

// Kernel is the machine's mounts and folders.
type Kernel interface {
	// Boot names this run of the kernel.
	Boot() string
	Look(path string) (Presence, error)
	Table() (MountTable, error)
	// Probe asks what is at each path whether it works. It returns soon even if some hang.
	Probe(ctx context.Context, table MountTable, paths ...string) []error
	// OtherNamespaces returns, by one of its processes, each other mount namespace's mounts whose lines have one of the texts.
	OtherNamespaces(texts ...string) map[int]MountTable
	// DeviceOrigins returns what shows the block device at a path.
	DeviceOrigins(path string) []Origin
	// List returns the names along each path of that length below a folder, in order.
	List(dir string, depth int) ([][]string, error)

	MakeFolder(path string) error
	// Remove removes a file or an empty folder.
	Remove(path string) error
	// RemoveEmpty removes a path below base, and its parents, for as long as they are empty.
	RemoveEmpty(base, path string)
	// SetRoot gives a mounted volume's root the block's owner, group and mode.
	SetRoot(root string, block *workload.VolumeRequest) error

	MakePrivate(path string) error
	// Unmount undoes one mount, and Detach all that are at or below the path. Neither is lazy.
	Unmount(path string) error
	Detach(path string) error
	// ForceUnmount is Unmount, but first fails every call that waits for the file system's server, through any mount of it.
	ForceUnmount(path string) error
}

// Plugins are the node plugins that run on the node.
type Plugins interface {
	// Pin keeps the plugin on the node until a matching Unpin.
	Pin(structs.PluginID)
	Unpin(structs.PluginID)
	// Call runs node calls on the plugin's present instance, within the time-out. It returns an errs.Unavailable if there is none.
	Call(ctx context.Context, plugin structs.PluginID, timeout time.Duration, calls func(context.Context, Plugin) error) error
}

// Plugin is one instance of a node plugin.
type Plugin struct {
	NodeCalls
	// Base is the folder of the plugin's mounts as it sees it, or empty if it sees the host's paths.
	Base string
}

// NodeCalls is the part of a csi.Client that mounts need.
type NodeCalls interface {
	Stages() bool
	Stage(context.Context, csi.Mount) error
	Publish(context.Context, csi.Mount) error
	Unpublish(context.Context, csi.Mount) error
	Unstage(context.Context, csi.Mount) error
	Expand(ctx context.Context, m csi.Mount, least, most int64) (int64, error)
	Measure(context.Context, csi.Mount) (*structs.VolumeUsage, error)
}
