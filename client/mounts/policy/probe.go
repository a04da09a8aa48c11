package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	probeInterval = 2 * time.Second
	// secondLook is the wait before a mount that seems dead is probed again. No task is stopped on one answer.
	secondLook = 500 * time.Millisecond
	// troubleLasts is how long a mount may be silent or failing before that counts.
	troubleLasts = 15 * time.Second
)

// examination is what the kernel says of a record's paths.
type examination struct {
	table  MountTable
	target finding
	// staging is looked at only if the target is missing.
	staging finding
}

// examine probes the records' mounts. It returns nil if it could not.
func (m *Manager) examine(ctx context.Context, records ...*Record) []examination {
	kernel := m.config.Kernel
	table, err := kernel.Table()
	if err != nil {
		m.config.Logger.Warn("cannot probe the mounts", "error", err)
		return nil
	}
	targets := make([]string, len(records))
	for i, r := range records {
		targets[i] = m.targetOf(r)
	}
	all, topmost := make([]examination, len(records)), table.Topmost()
	for i, answer := range kernel.Probe(ctx, table, targets...) {
		r := records[i]
		x := examination{table: table, target: diagnose(r, topmost[targets[i]], answer)}
		if x.target.health == missing {
			x.staging = diagnose(r, topmost[m.stagingOf(r)], kernel.Probe(ctx, table, m.stagingOf(r))[0])
		} else if replaced(r, x.target.mount, kernel) {
			x.target.health, x.target.reason = dead, "the process that served it has been replaced"
		}
		all[i] = x
	}
	if ctx.Err() != nil {
		return nil
	}
	return all
}

// stands reports whether a task would find the volume at the target.
func (x examination) stands() bool { return x.target.health != missing && x.target.health != dead }

// probe examines the entries that are picked, and passes each result to judge under the lock.
// A bad result is passed on only if a second look repeats it. It reports whether it got answers.
func (m *Manager) probe(ctx context.Context, picked func() []*entry, judge func(*entry, examination)) bool {
	var suspects []*entry
	answered := m.probeOnce(ctx, picked, func(e *entry, x examination) {
		if x.stands() {
			judge(e, x)
		} else {
			suspects = append(suspects, e)
		}
	})
	if len(suspects) == 0 {
		return answered
	}
	m.pause(ctx, secondLook)
	return m.probeOnce(ctx, func() []*entry { return suspects }, judge)
}

func (m *Manager) pause(ctx context.Context, wait time.Duration) {
	m.config.Runtime.Wait(ctx, nil, m.now().Add(wait))
}

// probeOnce has the entries' workers wait meanwhile, as a probe keeps a mount busy.
func (m *Manager) probeOnce(ctx context.Context, picked func() []*entry, judge func(*entry, examination)) bool {
	var records []*Record
	m.monitor.Lock()
	entries := slices.DeleteFunc(slices.Clone(picked()), func(e *entry) bool { return !m.watchedLocked(e) })
	for _, e := range entries {
		e.probes++
		records = append(records, e.record)
	}
	m.monitor.Unlock()
	if len(entries) == 0 {
		return true
	}
	results := m.examine(ctx, records...)
	m.monitor.Lock()
	defer m.monitor.Unlock()
	// To wake every worker of the node for each round would cost more than the probes.
	wake := false
	for i, e := range entries {
		if results != nil && m.watchedLocked(e) {
			e.noteAnswer(results[i].target.health != silent, m.now())
			judge(e, results[i])
		}
		e.probes--
		wake, e.awaitsProbe = wake || e.awaitsProbe || results != nil && !results[i].stands(), false
	}
	if wake {
		m.monitor.WakeLocked()
	}
	return results != nil
}

// watchedLocked reports whether the entry has a mount that tasks may rely on, and that is not being changed.
func (m *Manager) watchedLocked(e *entry) bool {
	return e.record != nil && e.record.Done && e.order != nil && e.death == nil && !e.changing &&
		m.holds[e.key.Alloc] != nil && !m.orphans[e.key.Alloc]
}

// watchMounts probes all the node's mounts at intervals.
func (m *Manager) watchMounts() {
	for m.await(m.ctx, func() bool { return slices.ContainsFunc(m.all, m.watchedLocked) }) == nil {
		m.pause(m.ctx, probeInterval)
		var alerts []func()
		m.probe(m.ctx, func() []*entry { return m.all }, func(e *entry, x examination) {
			if news := m.noteTroubleLocked(e, x.target); news != "" {
				holder := m.holds[e.key.Alloc].holder
				alerts = append(alerts, func() { holder.MountHangs(news) })
			}
			m.judgeLocked(e, x)
		})
		for _, alert := range alerts {
			alert()
		}
	}
}

// noteTroubleLocked tells the servers of a mount that has long been silent or failing, and of the end of that.
// It returns what the tasks should be told, if anything.
func (m *Manager) noteTroubleLocked(e *entry, found finding) string {
	switch now := m.now(); {
	case found.health != silent && found.health != failing:
		e.troubledSince = time.Time{}
		if e.verified && e.failure != nil {
			e.failure = nil
			m.config.Report(structs.ClaimReport{Claim: e.key, Step: structs.StepNodePublish})
		}
	case e.troubledSince.IsZero():
		e.troubledSince = now
	case e.verified && e.failure == nil && now.Sub(e.troubledSince) >= troubleLasts:
		trouble := "does not answer"
		if found.health == failing {
			trouble = "keeps answering with an error (" + found.reason + ")"
		}
		message := fmt.Sprintf("the mount of volume %q %s; its tasks are left running, as its server may come back", e.key.Volume.ID, trouble)
		err := errs.Error{Class: errs.Unavailable, Reason: errs.ReasonMountHangs, Message: message}
		e.failure, e.failed = &structs.Failure{Err: err, Since: e.troubledSince, Attempts: 1}, structs.StepNodePublish
		m.config.Logger.Warn("mount "+trouble, "volume", e.key.Volume, "alloc", e.key.Alloc.Short())
		m.config.Report(structs.ClaimReport{Claim: e.key, Step: e.failed, Failure: e.failure})
		return message
	}
	return ""
}
