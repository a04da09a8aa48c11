// Package local is Pannier's built-in CSI plugin: controller and node in one,
// keeping its volumes in a folder on one machine or shared by several.
//
// A volume is a directory or a sparse image on a loop device. Its record is
// synced before a call returns, and changed only under a lock in the folder, so
// any number of plugin processes may serve one folder and may die at any time.
// What is mounted is never recorded: the kernel is asked.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/structs"
)

// Kind is how a volume is stored.
type Kind string

const (
	// KindAuto picks an image where one can work, and a directory otherwise.
	KindAuto Kind = ""
	// KindDirectory works anywhere and on many nodes at once, but has no size limit.
	KindDirectory Kind = structs.BuiltInDirectory
	// KindImage has a size limit and a block mode, and needs loop devices.
	KindImage Kind = structs.BuiltInImage
)

func (k Kind) validate() error {
	if k != KindAuto && k != KindDirectory && k != KindImage {
		return fmt.Errorf("kind must be %q or %q, not %q", KindDirectory, KindImage, k)
	}
	return nil
}

// OwnDisk is what the plugin of a node's own disk tells its agent. It is safe for concurrent use.
type OwnDisk struct{ room atomic.Int64 }

// Room returns the bytes that the volumes may take in all: the free space, and what they have written.
func (d *OwnDisk) Room() int64 { return d.room.Load() }

// Config describes one plugin process. Only Endpoint and Dir are required.
type Config struct {
	// Endpoint is the socket to listen on: a path, or unix://path.
	Endpoint string
	// Dir holds the volumes. It is created if missing, unless it has held any.
	Dir string
	// StateDir is where the plugin remembers which folder Dir is. The default is
	// beside Dir, and beside each mount point above it.
	StateDir string
	// NodeID must differ between the nodes that share Dir. The default is the host name.
	NodeID string
	// Kind is the kind of the volumes whose parameters name none.
	Kind Kind
	// Topology places this node, and turns topology support on.
	Topology map[string]string
	// MaxVolumes limits the volumes attached to this node. Zero means no limit.
	MaxVolumes int64
	// OwnDisk, if set, makes the plugin that of one node's own disk. Its folder's ID is then its topology, and begins the ID of all that it holds.
	OwnDisk *OwnDisk
	// Logger may be nil.
	Logger hclog.Logger
	// Ready, if set, is called once the socket accepts connections.
	Ready func()

	// Tests have their own.
	fstab        string
	copyPatience time.Duration
	// settleTime is longer than any write to a file takes.
	settleTime time.Duration
	noWriteLog bool
}

func (c Config) withDefaults() (Config, error) {
	c.Endpoint = strings.TrimPrefix(strings.TrimPrefix(c.Endpoint, "unix:"), "//")
	switch {
	case c.Endpoint == "":
		return c, errors.New("no endpoint is given")
	case strings.Contains(c.Endpoint, "://"):
		return c, fmt.Errorf("endpoint %q is not a Unix socket", c.Endpoint)
	case c.Dir == "":
		return c, errors.New("no folder is given for the volumes")
	case c.MaxVolumes < 0:
		return c, errors.New("the volume limit is negative")
	}
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	c.fstab = cmp.Or(c.fstab, "/etc/fstab")
	c.copyPatience = cmp.Or(c.copyPatience, 15*time.Second)
	c.settleTime = cmp.Or(c.settleTime, time.Minute)
	var hostErr, dirErr, stateErr error
	if c.NodeID == "" {
		c.NodeID, hostErr = os.Hostname()
	}
	c.Dir, dirErr = filepath.Abs(c.Dir)
	if c.StateDir != "" {
		c.StateDir, stateErr = filepath.Abs(c.StateDir)
		if within(c.StateDir, c.Dir) {
			return c, errors.New("the state folder must be outside the folder of the volumes")
		}
	}
	return c, errors.Join(c.Kind.validate(), hostErr, dirErr, stateErr)
}

// within reports whether a clean path is dir or lies below it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
