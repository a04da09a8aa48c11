package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// DriverCopier runs copiers. No user's job can name it.
const DriverCopier = "copier"

// CopierConfig is the config of a copier's task: what its node has to know before it starts. The order comes later, from the leader.
type CopierConfig struct {
	Kind       structs.CopyKind
	Repository string
	// Folder is empty unless the repository is one. MayCreate is true if that may be new.
	Folder    string `json:",omitempty"`
	MayCreate bool   `json:",omitempty"`
	// Logins is true if it needs those of the agent's user.
	Logins bool `json:",omitempty"`
	// Shared holds, by volume ID, where to show the mounts of the allocation that it Shares.
	Shares structs.AllocID   `json:",omitempty"`
	Shared map[string]string `json:",omitempty"`
	// OutlastsDrain is true if it saves data that a draining node has.
	OutlastsDrain bool `json:",omitempty"`
}

// CopierDevices is the folder in which a copier finds block devices.
const CopierDevices = "/devices"

// CopierPath returns where a copier finds the volume.
func CopierPath(v structs.CopierVolume) string {
	if v.IsDevice() {
		return CopierDevices + "/" + v.Name
	}
	return "/volumes/" + v.Name
}

// IsCopier reports whether the job is one that the servers made for a copier.
func (j *Job) IsCopier() bool { return structs.IsCopierJob(j.ID) }

// CopierConfig returns the config of a copier's job.
func (j *Job) CopierConfig() (config CopierConfig) {
	_ = json.Unmarshal(j.Groups[0].Tasks[0].Config, &config) // NewCopierJob wrote it
	return config
}

// MayGoOn reports whether the node takes new allocations of the job. One that is only ineligible still has volumes to back up.
func (j *Job) MayGoOn(node *structs.Node) bool {
	return node.Schedulable() || j.IsCopier() && TakesCopiers(node, j.OutlastsDrain())
}

// OutlastsDrain reports whether the job is a copier that a drain neither keeps out nor stops.
func (j *Job) OutlastsDrain() bool { return j.IsCopier() && j.CopierConfig().OutlastsDrain }

// TakesCopiers reports whether a copier may be started on the node.
func TakesCopiers(node *structs.Node, outlastsDrain bool) bool {
	return node.TakesPlugins() && (node.Drain == nil || outlastsDrain && !node.Drain.Shutdown)
}

// CopierTerms are what a copier's job has besides its order.
type CopierTerms struct {
	// Repository is nil in a move.
	Repository    *structs.Repository
	Lease         time.Duration
	OutlastsDrain bool
}

// NewCopierJob returns the job that runs the copier. It asks for no resources, so that a full cluster is backed up too.
func NewCopierJob(c *structs.Copier, terms CopierTerms, now time.Time) *Job {
	order, r := &c.Order, terms.Repository
	config := CopierConfig{Kind: order.Kind, Shares: order.Shares, Shared: map[string]string{}, OutlastsDrain: terms.OutlastsDrain}
	if r != nil {
		config.Repository, config.Folder, config.Logins = r.Name, r.Folder(), r.UsesLogins()
		config.MayCreate = r.ID == "" && order.Kind == structs.CopyBackup
	}
	task := &Task{
		Name: DriverCopier, Driver: DriverCopier, Restart: RestartPolicy{Mode: RestartFail},
		KillSignal: "SIGTERM", KillTimeout: 5 * time.Second, Logs: LogPolicy{MaxFiles: 2, MaxFileSizeMB: 1},
	}
	group := &Group{Name: string(order.Kind), Count: 1, Tasks: []*Task{task}, Restart: task.Restart, StopOnClientAfter: terms.Lease}
	for i, v := range order.Volumes {
		if order.Shares != "" {
			config.Shared[v.Volume] = CopierPath(v)
			continue
		}
		// A file system may have to replay its journal. So it is mounted as a writer's would be, unless others may be using it.
		mode, own := v.Capability.AccessMode, order.Kind.Fills() || v.Snapshot != (structs.SnapshotKey{})
		request := &VolumeRequest{
			Name: fmt.Sprintf("volume-%03d", i), Type: VolumeCSI, Source: c.Mounted(i).ID,
			ReadOnly: mode.ReaderOnly() || !own && !mode.SingleNode(), Capability: v.Capability,
		}
		if !v.IsDevice() {
			request.MountOptions = v.MountOptions
		}
		group.Volumes = append(group.Volumes, request)
		task.Mounts = append(task.Mounts, VolumeMount{Volume: request.Name, Destination: CopierPath(v), ReadOnly: !order.Kind.Fills()})
	}
	task.Config, _ = json.Marshal(config) // it has only strings and flags
	job := &Job{
		Namespace: order.Key.Namespace, ID: c.JobKey().ID, Name: order.Key.Name, Type: JobBatch, Priority: maxPriority,
		Datacenters: []string{"*"}, NodePool: cmp.Or(order.NodePool, EveryPool), Groups: []*Group{group}, SubmittedAt: now,
		// A new disk's options may come from a manifest, or be meant for another provider.
		TenantMountOptions: order.Kind.Fills(),
	}
	if r != nil && r.OnOneNode() && r.Node != "" || order.Shares != "" {
		job.NodePool = EveryPool
	}
	return job
}
