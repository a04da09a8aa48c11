// Package volumes is the hook that gives tasks their CSI and host volumes.
//
// A task is prepared as soon as its claims are known, and launched only on mounts
// that have just been checked. Nothing is unmounted until the allocation's last
// process is gone and every other hook has been undone, but for a mount that has died:
// the tasks that use it are restarted, at no cost in attempts, and wait for a new one.
package volumes

import (
	"context"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const eventVolume workload.TaskEventType = "Volume"

// Hook returns the hook for the manager's mounts.
func Hook(manager *mounts.Manager) hook.Hook {
	return hook.Hook{
		Alloc: func(alloc hook.Alloc) hook.AllocSteps {
			current := alloc.Current()
			hold := manager.Hold(current.ID, current.Volumes(), holder{alloc})
			return hook.AllocSteps{
				Steps: hook.Steps{Close: hold.Release}, Revocable: !hold.Empty(), ReportFollows: hold.Unmounting,
				Task: func(task hook.Task) hook.TaskSteps {
					blocks := csiBlocks(current, task.Config())
					m := &taskMounts{task: task, hold: hold, user: hold.User(blocks, alloc.Restored())}
					steps := hook.TaskSteps{Prepare: m.plan, Steps: hook.Steps{BeforeStart: m.await}}
					if len(blocks) > 0 {
						steps.Loop, steps.Excuse = m.restartOnLoss, m.excuse
						steps.AfterStop, steps.Close = func(context.Context) { m.user.Exited() }, m.user.Exited
					}
					return steps
				},
			}
		},
		Orphan: func(id structs.AllocID) hook.OrphanSteps { return hook.OrphanSteps{Close: manager.HoldOrphan(id)} },
	}
}

type holder struct{ alloc hook.Alloc }

func (h holder) Revoked()                  { h.alloc.Revoke() }
func (h holder) MountHangs(message string) { h.alloc.Alert(eventVolume, message) }

// csiBlocks names the CSI volume blocks that the task mounts. A name that is yet to be filled in may be any of them.
func csiBlocks(alloc *workload.Allocation, task *workload.Task) (names []string) {
	group := alloc.Group()
	for _, block := range alloc.Volumes() {
		if block.Type == workload.VolumeCSI && slices.ContainsFunc(task.Mounts, func(mount workload.VolumeMount) bool {
			return mount.Volume == block.Name || group.Volume(mount.Volume) == nil
		}) {
			names = append(names, block.Name)
		}
	}
	return names
}

type taskMounts struct {
	task hook.Task
	hold *mounts.Hold
	user *mounts.User
	// planned is where the run that is being prepared expects its volumes.
	planned mounts.Paths
}

func (m *taskMounts) waiting(message string) { m.task.Event(hook.EventWaiting, message) }

func (m *taskMounts) plan(ctx context.Context, plan *hook.Plan) (err error) {
	if m.planned, err = m.hold.Expected(ctx, m.waiting); err != nil || len(plan.Facts.Task.Mounts) == 0 {
		return err
	}
	task, _, err := plan.Resolve()
	if err != nil {
		return err
	}
	for _, mount := range task.Mounts {
		resolved, err := resolve(mount, plan.Facts, m.planned)
		if err != nil {
			return err
		}
		plan.Spec.Mounts = append(plan.Spec.Mounts, resolved)
	}
	return nil
}

func (m *taskMounts) await(ctx context.Context) error {
	mounted, err := m.user.Mounted(ctx, m.waiting)
	if err == nil && !maps.Equal(mounted, m.planned) {
		return hook.ErrPlanOutdated
	}
	return err
}

func (m *taskMounts) restartOnLoss(running context.Context) {
	if loss := m.user.AwaitLoss(running); loss != "" {
		m.task.Restart("Restarting on a new mount, as " + loss)
	}
}

func (m *taskMounts) excuse(ctx context.Context) bool {
	loss := m.user.Loss(ctx)
	if loss != "" {
		m.task.Event(eventVolume, "This end uses no restart attempt, as "+loss)
	}
	return loss != ""
}

// resolve finds the host's side of a volume mount.
func resolve(mount workload.VolumeMount, facts taskenv.Facts, paths mounts.Paths) (drivers.Mount, error) {
	block := facts.Alloc.Group().Volume(mount.Volume)
	if block == nil {
		return drivers.Mount{}, errs.Errorf(errs.Invalid, "the group has no volume %q", mount.Volume)
	}
	resolved := drivers.Mount{
		Source: paths[block.Name], SubPath: mount.SubPath, Target: mount.Destination,
		ReadOnly:    mount.ReadOnly || block.Access().ReadOnly,
		Propagation: drivers.Propagation(mount.Propagation), SELinuxLabel: mount.SELinuxLabel,
	}
	if block.Type == workload.VolumeHost && facts.Alloc.HostVolumes[block.Name] == "" {
		name := block.SourceFor(facts.Alloc.Index, facts.Alloc.ID)
		offered, ok := facts.Node.Info.HostVolumes[name]
		if !ok {
			return drivers.Mount{}, errs.Errorf(errs.Invalid, "this node has no host volume %q", name)
		}
		resolved.Source, resolved.ReadOnly = offered.Path, resolved.ReadOnly || offered.ReadOnly
	}
	return resolved, nil
}
