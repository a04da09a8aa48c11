package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// Group is a set of tasks that run together, Count times.
type Group struct {
	Name        string
	Count       int          `change:"inplace"`
	Constraints []Constraint `change:"inplace"`
	Affinities  []Affinity   `change:"inplace"`
	Meta        map[string]string
	Tasks       []*Task
	// Volumes are sorted by name.
	Volumes       []*VolumeRequest
	Ports         []Port
	DiskMB        int64
	ShutdownDelay time.Duration `change:"inplace"`

	// Restart is the default that its tasks took. They carry their own.
	Restart    RestartPolicy    `change:"inplace"`
	Reschedule ReschedulePolicy `change:"inplace"`
	Update     RollPolicy       `change:"inplace"`
	Migrate    RollPolicy       `change:"inplace"`
	// StopOnClientAfter is the lease. Zero is none.
	StopOnClientAfter time.Duration
}

// Port is a request for a port on the node.
type Port struct {
	Label string
	// Static is zero for a dynamic port. To is the port inside a container, or zero.
	Static, To  int
	HostNetwork string
}

// RollPolicy paces the replacement of a group's allocations.
type RollPolicy struct {
	// MaxParallel is zero to replace all at once.
	MaxParallel                     int
	MinHealthyTime, HealthyDeadline time.Duration
}

// DelayFunction says how the wait between reschedules grows.
type DelayFunction string

// The delay functions.
const (
	DelayConstant    DelayFunction = "constant"
	DelayExponential DelayFunction = "exponential"
	DelayFibonacci   DelayFunction = "fibonacci"
)

// ReschedulePolicy says when a failed allocation is replaced.
type ReschedulePolicy struct {
	Attempts                  int
	Unlimited                 bool
	Interval, Delay, MaxDelay time.Duration
	DelayFunction             DelayFunction
}

// VolumeType says where a group's volume comes from.
type VolumeType string

// The types of volume.
const (
	VolumeCSI  VolumeType = "csi"
	VolumeHost VolumeType = "host"
)

// VolumeRequest is a group's volume block.
type VolumeRequest struct {
	Name         string
	Type         VolumeType
	Source       string
	PerAlloc     bool
	ReadOnly     bool
	Capability   structs.Capability
	MountOptions structs.MountOptions
	// Provision is nil if the source has to exist.
	Provision *Provision
	// Owner and Group are names or numbers, and Mode is octal. Each, if set, is
	// given to the volume's root after it is mounted.
	Owner, Group, Mode string
}

// Provision asks for a volume to be bound or made if the source does not exist.
type Provision struct {
	// Class is empty for the default class.
	Class     string
	Size      int64
	Ephemeral bool
}

// Access returns the access that the block's claims have.
func (r *VolumeRequest) Access() structs.Access {
	return structs.Access{Capability: r.Capability, ReadOnly: r.ReadOnly || r.Capability.AccessMode.ReaderOnly()}
}

// Ephemeral reports whether each allocation gets a scratch volume of its own.
func (r *VolumeRequest) Ephemeral() bool { return r.Provision != nil && r.Provision.Ephemeral }

// SourceFor returns the name of the volume that the block means for one allocation.
func (r *VolumeRequest) SourceFor(index int, alloc structs.AllocID) string {
	switch {
	case r.Ephemeral():
		return r.Source + "-" + string(alloc)
	case r.PerAlloc:
		return fmt.Sprintf("%s[%d]", r.Source, index)
	}
	return r.Source
}

// Volume returns the volume block of that name, or nil.
func (g *Group) Volume(name string) *VolumeRequest {
	for _, request := range g.Volumes {
		if request.Name == name {
			return request
		}
	}
	return nil
}

// Plugins returns the csi_plugin blocks of the group's tasks.
func (g *Group) Plugins() []*PluginConfig {
	var all []*PluginConfig
	for _, task := range g.Tasks {
		if task.Plugin != nil {
			all = append(all, task.Plugin)
		}
	}
	return all
}

// lease returns the promise that the group's tasks keep on the node. At its deadline they all stop at once.
func (g *Group) lease(node *structs.Node) structs.Lease {
	if g.StopOnClientAfter <= 0 {
		return structs.Lease{}
	}
	lease := structs.Lease{After: g.StopOnClientAfter}
	for _, task := range g.Tasks {
		lease.StopTime = max(lease.StopTime, task.KillTimeout)
		lease.NeedsDetach = lease.NeedsDetach || task.Driver == DriverDocker && !node.Has(structs.FeatureLeaseGuard)
	}
	return lease
}

func (g *Group) seLinuxLabel(block string) string {
	for _, task := range g.Tasks {
		for _, mount := range task.Mounts {
			if mount.Volume == block && mount.SELinuxLabel != "" {
				return mount.SELinuxLabel
			}
		}
	}
	return ""
}

// NewClaim returns the waiting claim that a group's volume block makes for an allocation.
func NewClaim(alloc *Allocation, request *VolumeRequest, v *structs.Volume, node *structs.Node, externalNodeID string, now time.Time) *structs.Claim {
	group := alloc.Group()
	return &structs.Claim{
		Volume: v.Key(), Alloc: alloc.ID, Job: alloc.JobID, AllocName: alloc.Name(), Block: request.Name,
		Node: node.ID, NodeName: node.Info.Name,
		Plugin: v.Plugin, ExternalNodeID: externalNodeID,
		Access: request.Access(), MountOptions: request.MountOptions,
		SELinuxLabel: group.seLinuxLabel(request.Name), Lease: group.lease(node),
		State: structs.ClaimWaiting, Since: now,
	}
}

// Features returns what a node needs in order to run the group.
func (g *Group) Features() []structs.Feature {
	if slices.ContainsFunc(g.Volumes, (*VolumeRequest).exclusiveOnHost) {
		return []structs.Feature{structs.FeatureExclusiveHostVolumes}
	}
	return nil
}
