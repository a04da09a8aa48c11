package drivers

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/workload"
)

// Where an isolated task sees its folders.
const (
	AllocPath   = "/alloc"
	LocalPath   = "/local"
	SecretsPath = "/secrets"
)

// TaskSpec is all that a driver needs to run a task. Every ${…} in it has been
// replaced, and every host path is absolute.
type TaskSpec struct {
	AllocID string
	Name    string
	// Labels describe the task to other tools, by keys such as "job_name".
	Labels map[string]string

	// StateDir is the driver's own folder for this task, the same for each run, and
	// outside Dirs. The driver creates it. Remove it with the allocation, after Destroy.
	StateDir string
	Dirs     Dirs

	// Config is the task's config block, as package driverconfig reads it.
	Config json.RawMessage
	// Env is the whole environment.
	Env map[string]string
	// User is a name, "uid" or "uid:gid". Empty means nobody under exec, the agent's
	// user under raw_exec, and the image's under docker.
	User string

	// Files are those that the job has had written for the task, as paths from its root.
	Files []string

	Mounts  []Mount
	Ports   []Port
	Network Network
	Limits  Limits
	Logs    Logs

	// KillSignal is empty for SIGINT or, under docker, the image's stop signal.
	KillSignal  string
	KillTimeout time.Duration
	// Leased says that Launch will get a deadline, which has to hold even if the
	// supervisor is frozen or killed.
	Leased bool
	// LeaseOrder may be zero for a task that stops by itself.
	LeaseOrder StopOrder

	// Plugin marks a CSI plugin, which under docker also gets the host's /dev. Its
	// socket and staging folders are ordinary Mounts.
	Plugin bool

	// Fetched says that Fetch has succeeded for this very run, so that Prepare need not ask afar again.
	Fetched bool
	// Progress, if set, hears of slow work such as an image pull, during Prepare only.
	Progress func(message string)
}

// StopOrder is a task's turn among its allocation's at their lease's end, which needs no agent.
type StopOrder struct {
	// File is the same for all the tasks, in the folder above their StateDir. The driver creates it.
	File string
	// Rank delays the kill signal until no task of a lower rank runs.
	Rank int
	// Limit is how long after the deadline the task is killed at the latest, whatever its kill timeout. Zero is that timeout.
	Limit time.Duration
}

// Dirs are the task's folders on the host. The caller creates them. Tasks run as
// any user, so Local and Alloc should have mode 1777, below a folder of mode 0700.
type Dirs struct {
	// Task, of mode 0755, is the working directory under raw_exec, the root under
	// exec, and the base of relative paths under docker.
	Task string
	// Local and Secrets are the task's own, usually inside Task. Secrets may be a link to a folder
	// inside another that is only the task's. The driver opens it to the task, and to nobody else.
	Local, Secrets string
	// Alloc is shared by the allocation's tasks.
	Alloc string
}

// Propagation says which way later mounts below a Mount travel.
type Propagation string

// The values are spelt as in a job file. Empty means private.
const (
	PropagationPrivate       Propagation = "private"
	PropagationHostToTask    Propagation = "host-to-task"
	PropagationBidirectional Propagation = "bidirectional"
)

// Mount shows a host path to an isolated task. Mounts are synced when a lease expires.
// Device files and set-user-ID bits inside one have no effect.
type Mount struct {
	// Source is a folder, a file or a device, and must exist at Launch.
	Source string
	// SubPath, if set, is the part of Source to mount. Unless ReadOnly, a missing one is made
	// as a folder with Source's owner and mode. It cannot lead out of Source, or be a device.
	SubPath string
	// Target is the path in the task. A relative one starts at the task's root.
	Target      string
	ReadOnly    bool
	Propagation Propagation
	// SELinuxLabel is "z" or "Z". Only docker confines tasks by label.
	SELinuxLabel string
	// Assigned marks a device that the task has been given. No other character device is opened to it.
	Assigned bool
}

// Port is one of the allocation's ports. Only docker maps ports.
type Port struct {
	Label    string
	HostIP   string
	HostPort int
	// To is the port in the container, or at most zero for HostPort.
	To int
	// Own is true of one in the task's own resources, which is mapped unasked.
	Own bool
}

// Network is what a task has in place of what its driver would give it. Any part may be zero.
type Network struct {
	// Namespace is the path of the allocation's network namespace, and Address its address there.
	Namespace, Address string
	Hostname           string
	DNS                workload.DNS
}

// Limits bound a task's resources. Zero means no limit.
type Limits struct {
	// CPU, in MHz, is the task's weight when the processors are busy.
	CPU int
	// CoreMHz is what one processor is worth. Cores are those that the task may use, or nil for all.
	CoreMHz int
	Cores   []int
	// MemoryMB is the hard limit or, if MemoryMaxMB is larger, the reservation.
	MemoryMB    int
	MemoryMaxMB int
}

// MemoryBytes returns the hard limit, and the reservation if there is one.
func (l Limits) MemoryBytes() (limit, reservation int64) {
	if l.MemoryMaxMB > l.MemoryMB {
		return int64(l.MemoryMaxMB) << 20, int64(l.MemoryMB) << 20
	}
	return int64(l.MemoryMB) << 20, 0
}

// CPUShares returns the weight within the kernel's range, or zero for none.
func (l Limits) CPUShares() int64 {
	if l.CPU <= 0 {
		return 0
	}
	return min(max(int64(l.CPU), 2), 1<<18)
}

// CoreList spells processors as the kernel reads them.
func CoreList(cores []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(cores), "[]"), " ", ",")
}

// Logs says where the task's output goes. Package logs reads it back.
type Logs struct {
	// Dir must exist, with mode 0755. Empty discards the output.
	Dir           string
	MaxFiles      int
	MaxFileSizeMB int
}
