package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	maxCommands = 16
	maxKept     = 1000
)

// BackupPolicy is a group's backup block.
type BackupPolicy struct {
	// Schedule and Verify are cron expressions in TimeZone, or empty.
	Schedule, Verify, TimeZone string
	// Repository is empty to keep the snapshots.
	Repository string
	MaxPause   time.Duration
	// Keep is nil for calendar.DefaultKeep.
	Keep          *calendar.Keep
	Before, After []TaskCommand
}

// TaskCommand runs in a task. Task may be empty in a group of one.
type TaskCommand struct {
	Task, Command string
	Args          []string
}

// BackupPolicy returns the group's backup block, or what holds without one.
func (g *Group) BackupPolicy() *BackupPolicy {
	return cmp.Or(g.Backup, &BackupPolicy{MaxPause: structs.DefaultMaxPause})
}

// Kept returns the block's retention.
func (p *BackupPolicy) Kept() calendar.Keep { return *cmp.Or(p.Keep, &calendar.DefaultKeep) }

// LastingVolumes returns the volume blocks that a backup covers.
func (g *Group) LastingVolumes() []*VolumeRequest {
	return slices.DeleteFunc(slices.Clone(g.Volumes), func(r *VolumeRequest) bool { return r.Type != VolumeCSI || r.Ephemeral() })
}

// BackupCount returns how many backups it takes to cover the group: one for each allocation, unless they share all their volumes.
func (g *Group) BackupCount() int {
	lasting := g.LastingVolumes()
	if slices.ContainsFunc(lasting, func(r *VolumeRequest) bool { return r.PerAlloc }) {
		return g.Count
	}
	return min(len(lasting), 1)
}

// BackupSources returns the names of the lasting volumes of the allocation with the index.
func (g *Group) BackupSources(index int) (sources []string) {
	for _, request := range g.LastingVolumes() {
		sources = append(sources, request.SourceFor(index, ""))
	}
	return sources
}

func (g *Group) validateBackup() error {
	p := g.Backup
	switch {
	case p == nil:
		return nil
	case len(g.LastingVolumes()) == 0:
		return errs.Errorf(errs.Invalid, "the group has nothing to back up: that takes a CSI volume that is not ephemeral")
	case p.Schedule == "" && p.Keep != nil:
		return errs.InvalidKey("keep", "keep needs a schedule: a backup that is taken by hand stays until it is deleted")
	case p.Schedule == "" && p.Verify != "":
		return errs.InvalidKey("verify", "verify needs a schedule")
	case p.Verify != "" && p.Repository == "":
		return errs.InvalidKey("verify", "verify needs a repository, to compare the restored data with")
	}
	_, badZone := calendar.Zone(p.TimeZone)
	return cmp.Or(
		structs.Optional(validateCron, "schedule", p.Schedule),
		structs.Optional(validateCron, "verify", p.Verify),
		errs.Under(errs.Key{Name: "time_zone"}, "time_zone ", badZone),
		structs.Optional(structs.ValidateID, "repository", p.Repository),
		errs.AtKey("max_pause", structs.ValidateMaxPause(p.MaxPause)),
		errs.InBlock("keep", validateKeep(p.Kept())),
		g.validateCommands("before", p.Before),
		g.validateCommands("after", p.After),
	)
}

// ValidateSchedule checks the schedule and the retention of backups that are no job's.
func ValidateSchedule(cron, zone string, keep calendar.Keep) error {
	_, badZone := calendar.Zone(zone)
	return cmp.Or(validateCron("schedule", cron), badZone, errs.InBlock("keep", validateKeep(keep)))
}

func validateCron(key, text string) error {
	if _, err := calendar.Parse(text, time.UTC); err != nil {
		return errs.Errorf(errs.Invalid, "%s %v", key, err)
	}
	return nil
}

func validateKeep(k calendar.Keep) error {
	if k == (calendar.Keep{}) {
		return errs.Errorf(errs.Invalid, "it would keep nothing: give one of last, hourly, daily, weekly and monthly, or leave the block out")
	}
	return cmp.Or(
		inRange("last", k.Last, 0, maxKept), inRange("hourly", k.Hourly, 0, maxKept), inRange("daily", k.Daily, 0, maxKept),
		inRange("weekly", k.Weekly, 0, maxKept), inRange("monthly", k.Monthly, 0, maxKept),
	)
}

func (g *Group) validateCommands(block string, commands []TaskCommand) error {
	for i, command := range commands {
		if err := g.validateCommand(command); err != nil {
			return errs.Under(errs.Key{Name: block, Nth: i + 1}, block+": ", err)
		}
	}
	return countInRange(block+" blocks", len(commands), 0, maxCommands)
}

func (g *Group) validateFlush() error {
	if g.Flush == nil {
		return nil
	}
	return g.validateCommand(*g.Flush)
}

// Line returns the program and its arguments.
func (c TaskCommand) Line() []string { return append([]string{c.Command}, c.Args...) }

// TaskOf returns the task in which the command runs, or nil.
func (g *Group) TaskOf(c TaskCommand) *Task {
	for _, task := range g.Tasks {
		if task.Name == c.Task || c.Task == "" && len(g.Tasks) == 1 {
			return task
		}
	}
	return nil
}

func (g *Group) validateCommand(c TaskCommand) error {
	switch task := g.TaskOf(c); {
	case task == nil && c.Task == "":
		return errs.InvalidKey("task", "task is required, as the group has several")
	case task == nil:
		return errs.InvalidKey("task", "task %.140q is not one of the group's", c.Task)
	case task.Hook != "" && !task.Sidecar:
		return errs.InvalidKey("task", "task %q does not keep running, so no command can be run in it", task.Name)
	case c.Command == "":
		return errs.InvalidKey("command", "command is required")
	case strings.Contains(c.Command+strings.Join(c.Args, ""), "\x00"):
		return errs.Errorf(errs.Invalid, "command and args cannot hold a NUL byte")
	}
	return nil
}
