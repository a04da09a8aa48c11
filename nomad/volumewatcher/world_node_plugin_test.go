package volumewatcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// nodePlugin is a machine's node plugin, as one agent reaches it.
type nodePlugin struct {
	*kernel
	agent *agent
}

// nodeCall is one that the plugin is at work on, perhaps after it has answered or its agent has died.
type nodeCall struct {
	disk string
	// end takes effect only if it is told that the call got so far.
	end func(completes bool)
}

var (
	errNoDisk     = errors.Join(errs.Errorf(errs.Final, "no such disk"), csi.ErrNotFound)
	errOtherMount = errors.Join(errs.Errorf(errs.Final, "another disk is mounted there"), csi.ErrAlreadyExists)
)

// call may fail, be lost, land after its time-out, or claim a success that it has not had.
func (p nodePlugin) call(step structs.Step, disk string, effect func() error) (answer error) {
	w := p.n.w
	switch {
	case !p.agent.survives():
		return errAgentDead
	case p.n.pluginDown:
		return errPluginDown
	case slices.ContainsFunc(p.working, func(c *nodeCall) bool { return c.disk == disk }):
		return errAborted
	}
	t, lies, answered := w.provider.faultFor(step), w.chance(w.faultRate/4), false
	reply := func(err error) {
		if !answered {
			answer, answered = err, true
		}
	}
	c := &nodeCall{disk: disk}
	c.end = func(completes bool) {
		if !slices.Contains(p.working, c) {
			return
		}
		p.working = slices.DeleteFunc(p.working, func(other *nodeCall) bool { return other == c })
		err := t.err
		switch {
		case !completes:
			err = errTimeout
		case !lies && (t.err == nil || t.anyway):
			err = cmp.Or(err, effect())
		}
		reply(err)
	}
	p.working = append(p.working, c)
	w.after(t.takes, func() { c.end(true) })
	if t.err != nil {
		w.after(min(t.takes, 50*time.Millisecond), func() { reply(t.err) })
	}
	w.block(func() bool { return answered || p.agent.ctx.Err() != nil })
	if !p.agent.survives() {
		return errAgentDead
	}
	return answer
}

// abort is the death of the plugin's process: each of its calls has happened by then, or never will.
func (k *kernel) abort() {
	for _, c := range slices.Clone(k.working) {
		c.end(k.n.w.chance(0.5))
	}
}

func (p nodePlugin) Stages() bool { return !p.n.w.provider.skipsStaging }

// claimOf reads the claim from the end of the target's path: ALLOC/VOLUME/USAGE.
func (p nodePlugin) claimOf(m csi.Mount) structs.ClaimKey {
	names := strings.Split(m.Target, "/")
	return structs.ClaimKey{Alloc: structs.AllocID(names[len(names)-3]), Volume: volumeKey(names[len(names)-2])}
}

func (p nodePlugin) Stage(_ context.Context, m csi.Mount) error {
	return p.mount(m, &mount{kind: stagingMount, path: m.Staging}, m.Staging)
}

func (p nodePlugin) Publish(_ context.Context, m csi.Mount) error {
	return p.mount(m, &mount{kind: targetMount, path: m.Target, staging: m.Staging}, filepath.Dir(m.Target))
}

// mount makes the mount, unless it is there. The folder must exist.
func (p nodePlugin) mount(request csi.Mount, m *mount, folder string) error {
	if p.agent.ctx.Err() != nil {
		return errAgentDead
	}
	claim := p.n.w.checkMountCall(p.agent, p.claimOf(request))
	m.disk, m.claims = request.ExternalID, []*structs.Claim{claim}
	return p.call(structs.StepNodePublish, m.disk, func() error {
		provider := p.n.w.provider
		d, there, source := provider.disks[m.disk], p.at(m.path), p.at(m.staging)
		switch {
		case there != nil && there.disk != m.disk:
			return errOtherMount
		case there != nil:
			there.claims = append(there.claims, claim)
			return nil
		case !p.folders[folder]:
			return errs.Errorf(errs.Final, "no such folder")
		case m.staging != "" && (source == nil || source.disk != m.disk):
			return errs.Errorf(errs.Final, "the disk is not staged")
		case m.staging != "":
			m.deviceGone, source.claims = source.deviceGone, append(source.claims, claim)
		case d == nil:
			return errNoDisk
		case provider.controller.Attach && !d.attached[p.n.name]:
			return errs.Errorf(errs.Final, "the disk is not attached")
		}
		p.folders[m.path] = true
		p.add(m)
		return nil
	})
}

func (p nodePlugin) Unpublish(_ context.Context, m csi.Mount) error {
	return p.undo(m.ExternalID, m.Target)
}

func (p nodePlugin) Unstage(_ context.Context, m csi.Mount) error {
	if !p.Stages() {
		return nil
	}
	return p.undo(m.ExternalID, m.Staging)
}

func (p nodePlugin) undo(disk, path string) error {
	return p.call(structs.StepNodeUnpublish, disk, func() error {
		if p.at(path) == nil && p.n.w.provider.disks[disk] == nil {
			return errNoDisk
		}
		if m := p.at(path); m != nil && p.failsIO(m) && p.n.w.provider.skipsDeadMounts {
			return errs.Errorf(errs.Final, "cannot stat the path")
		}
		return p.unmount(path)
	})
}

func (p nodePlugin) Expand(_ context.Context, m csi.Mount, _, _ int64) (int64, error) {
	provider := p.n.w.provider
	if t := provider.faultFor(structs.StepNodeExpand); t.err != nil {
		return 0, t.err
	}
	d := provider.disks[m.ExternalID]
	if d == nil || p.at(m.Target) == nil {
		return 0, errNoDisk
	}
	provider.calls = append(provider.calls, fmt.Sprint("node-expand ", p.claimOf(m).Volume.ID, " ", p.n.id))
	d.usable = d.size
	return d.size, nil
}

func (nodePlugin) Measure(context.Context, csi.Mount) (*structs.VolumeUsage, error) { return nil, nil }
