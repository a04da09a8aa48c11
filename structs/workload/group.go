package workload

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Group is a set of tasks that run together, Count times.
type Group struct {
	Name        string
	Count       int          `change:"inplace"`
	Constraints []Constraint `change:"inplace"`
	Affinities  []Affinity   `change:"inplace"`
	Spreads     []Spread     `change:"inplace" codec:",omitempty" since:"2,optional"`
	Meta        map[string]string
	Tasks       []*Task
	// Volumes are sorted by name.
	Volumes []*VolumeRequest
	Ports   []Port
	// Network is nil if the tasks have the node's as it is.
	Network *Network `codec:",omitempty" since:"2"`
	// Scaling is nil if nothing bounds Count.
	Scaling       *Scaling `change:"inplace" codec:",omitempty" since:"2,optional"`
	DiskMB        int64
	ShutdownDelay time.Duration `change:"inplace"`
	Services      []Service     `change:"inplace" codec:",omitempty" since:"2,optional"`
	// StickyDisk passes the ephemeral disk on to a replacement on the same node, and MigrateDisk to one on any.
	StickyDisk  bool `codec:",omitempty" since:"2"`
	MigrateDisk bool `codec:",omitempty" since:"2"`

	// Restart is the default that its tasks took. They carry their own.
	Restart    RestartPolicy    `change:"inplace"`
	Reschedule ReschedulePolicy `change:"inplace"`
	Update     RollPolicy       `change:"inplace"`
	Migrate    RollPolicy       `change:"inplace"`
	// StopOnClientAfter is the lease. Zero is none.
	StopOnClientAfter time.Duration
	// Backup is nil if the group has no backup block.
	Backup *BackupPolicy `change:"inplace" codec:",omitempty" since:"2"`
	// Flush, if set, has a task write out what it holds in memory.
	Flush *TaskCommand `change:"inplace" codec:",omitempty" since:"2,optional"`
	// LostAfter is how long an allocation waits for its node, once that is down. With NoReplacement it waits for ever.
	LostAfter     time.Duration `change:"inplace" codec:",omitempty" since:"2"`
	NoReplacement bool          `change:"inplace" codec:",omitempty" since:"2"`
	Reconcile     Reconcile     `change:"inplace" codec:",omitempty" since:"2,optional"`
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

// Task returns the task of that name, or nil.
func (g *Group) Task(name string) *Task {
	for _, task := range g.Tasks {
		if task.Name == name {
			return task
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
		SELinuxLabel: group.seLinuxLabel(request.Name), Lease: alloc.Lease(node),
		State: structs.ClaimWaiting, Since: now,
	}
}

// NeedsOn returns what one of the group's allocations takes of the node.
func (g *Group) NeedsOn(node *structs.Node) structs.NodeResources {
	need := structs.NodeResources{DiskMB: g.DiskMB}
	for _, task := range g.Tasks {
		need.CPU += task.Resources.MHzOn(node)
		need.DiskMB += task.Resources.DiskMB
		need.MemoryMB += task.Resources.MemoryMB
	}
	return need
}

// FeaturesOf returns what a node needs in order to run one of the job's groups.
func (j *Job) FeaturesOf(g *Group) (needed []structs.Feature) {
	need := func(feature structs.Feature, used bool) {
		if used && !slices.Contains(needed, feature) {
			needed = append(needed, feature)
		}
	}
	need(structs.FeatureExclusiveHostVolumes, slices.ContainsFunc(g.Volumes, (*VolumeRequest).exclusiveOnHost))
	need(structs.FeatureLaunches, j.Type == JobSysbatch || j.Launch != nil)
	need(structs.FeatureStickyDisk, g.KeepsDisk())
	need(structs.FeatureServices, g.HasServices())
	need(structs.FeatureNetworks, g.Network != nil || slices.ContainsFunc(g.Ports, func(p Port) bool { return p.Task != "" }))
	for _, t := range g.Tasks {
		need(structs.FeatureArtifacts, len(t.Artifacts) > 0)
		need(structs.FeatureCopier, t.Driver == DriverCopier)
		need(structs.FeatureTemplates, slices.ContainsFunc(t.Templates, func(t Template) bool { return !t.IsPlain() }))
		need(structs.FeatureIdentity, slices.ContainsFunc(t.Identities, Identity.IsGiven))
		need(structs.FeatureVault, t.Vault != nil)
	}
	return needed
}

func (j *Job) validateGroup(g *Group) error {
	if err := cmp.Or(countInRange("tasks", len(g.Tasks), 1, maxTasks), countInRange("volumes", len(g.Volumes), 0, maxBlocks), countInRange("ports", len(g.Ports), 0, maxBlocks)); err != nil {
		return err
	}
	count := inRange("count", g.Count, 0, maxCount)
	if j.Type.OnEveryNode() && g.Count > 1 {
		count = errs.InvalidKey("count", "count is %d, but a %s job runs once on each node", g.Count, j.Type)
	}
	own := errors.Join(
		cmp.Or(count, g.Scaling.validate(g.Count)),
		errs.InBlock("ephemeral_disk", inRange("size", g.DiskMB, 0, maxResource)),
		validateDuration("shutdown_delay", g.ShutdownDelay),
		validatePlacement(g.Constraints, g.Affinities),
		validateSpreads(g.Spreads),
		validateVariables("meta", g.Meta),
		errs.AtKey("network", errors.Join(validatePorts(g.Ports), g.validateNetwork())),
		errs.AtKey("disconnect", cmp.Or(validateLease(g.StopOnClientAfter), g.validateWait())),
		errs.InBlock("reschedule", g.Reschedule.validate()),
		errs.InBlock("update", g.Update.validate(ByHand)),
		errs.InBlock("migrate", g.Migrate.validate()),
	)
	for kind, null := range map[string]bool{"volume": slices.Contains(g.Volumes, nil), "task": slices.Contains(g.Tasks, nil)} {
		if null {
			return errs.Errorf(errs.Invalid, "a %s is null", kind)
		}
	}
	tasks := eachBlock("task", g.Tasks, func(t *Task) string { return t.Name }, func(t *Task) error { return errors.Join(g.validateTask(t), j.validatePayloadOf(t)) })
	return errors.Join(own, j.validateVolumes(g), tasks, g.validateRoles(), g.validateServices(nil, g.Services),
		errs.InBlock("backup", g.validateBackup()), errs.InBlock("flush", g.validateFlush()), errs.InBlock("update", j.validateUpdate(g)))
}

// minLease leaves room for four heartbeats at a pace that a cluster can bear.
const minLease = time.Second

func validateLease(lease time.Duration) error {
	if lease > 0 && lease < minLease {
		return errs.InvalidKey("stop_on_client_after", "stop_on_client_after is %s; it must be at least %s", lease, minLease)
	}
	return validateDuration("stop_on_client_after", lease)
}

// validateRoles checks what the group's tasks are to each other.
func (g *Group) validateRoles() error {
	var mains, leaders int
	for _, task := range g.Tasks {
		if task.Hook == "" {
			mains++
		}
		if task.Leader {
			leaders++
		}
	}
	switch {
	case mains == 0:
		return errs.Errorf(errs.Invalid, "every task has a lifecycle block; one at least must be a main task")
	case leaders > 1:
		return errs.Errorf(errs.Invalid, "%d tasks have leader = true; only one may", leaders)
	}
	plugins := g.Plugins()
	for i, plugin := range plugins {
		for _, earlier := range plugins[:i] {
			if plugin.Clashes(earlier) {
				return errs.Errorf(errs.Invalid, "two tasks run csi_plugin %q in the same role; a node can have only one of each", plugin.ID)
			}
		}
	}
	return nil
}
