package workload

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestWhichChangesRestart(t *testing.T) {
	for name, change := range map[string]struct {
		edit     func(jobParts)
		restarts bool
	}{
		"count":          {func(p jobParts) { p.group.Count = 0 }, false},
		"priority":       {func(p jobParts) { p.job.Priority = 1 }, false},
		"constraint":     {func(p jobParts) { p.constraint("${meta.a}", "is_set", "") }, false},
		"restart policy": {func(p jobParts) { p.task.Restart.Attempts = 9 }, false},
		"provision":      {func(p jobParts) { p.volume.Provision = &Provision{Size: 1} }, false},
		"scratch":        {func(p jobParts) { p.volume.Provision = &Provision{Size: 1, Ephemeral: true} }, true},
		"lease":          {func(p jobParts) { p.group.StopOnClientAfter = time.Minute }, true},
		"kill timeout":   {func(p jobParts) { p.task.KillTimeout = time.Minute }, true},
		"config":         {func(p jobParts) { p.task.Config = []byte(`{"command":"/bin/false"}`) }, true},
		"job's meta":     {func(p jobParts) { p.job.Meta = map[string]string{"a": ""} }, true},
		"mount flags":    {func(p jobParts) { p.volume.MountOptions.Flags = structs.MountFlags{"noatime"} }, true},
		"type":           {func(p jobParts) { p.job.Type = JobBatch }, true},
	} {
		changed := validJob(change.edit)
		must.Eq(t, change.restarts, changed.NeedsRestart(validJob(), "main"), must.Sprint(name))
		must.False(t, changed.SameSpec(validJob()), must.Sprint(name))
	}
}

func TestStorageAndSourceTextChangeNoJob(t *testing.T) {
	stored := validJob(func(p jobParts) {
		p.job.Version, p.job.ModifyIndex, p.job.SubmittedAt, p.job.Submission = 3, 9, time.Unix(1, 0), &Submission{Source: "# a note"}
		p.task.Env, p.group.Ports = map[string]string{}, []Port{}
	})
	must.True(t, stored.SameSpec(validJob()))
	must.False(t, stored.NeedsRestart(validJob(), "main"))
}

func TestTheOrderOfTasksAndPortsRestartsNothing(t *testing.T) {
	two := func(p jobParts) {
		helper := *p.task
		helper.Name = "helper"
		p.group.Tasks, p.group.Ports = append(p.group.Tasks, &helper), []Port{{Label: "b"}, {Label: "a"}}
	}
	before, after := validJob(two), validJob(two)
	slices.Reverse(after.Groups[0].Tasks)
	slices.Reverse(after.Groups[0].Ports)
	must.False(t, after.NeedsRestart(before, "main"))
	must.Eq(t, "b", before.Groups[0].Ports[0].Label)
}
