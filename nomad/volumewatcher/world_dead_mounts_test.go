package volumewatcher

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/state"
)

// damage is what has happened to a file system. All its mounts have it, and pass it on to new ones, until the last is gone.
type damage struct {
	// at is zero if there is none.
	at time.Time
	// readOnly is false if it has shut down.
	readOnly bool
}

// randomDamage kills one of the node's file systems, stalls one for good, or has them all hang for a while.
func (w *world) randomDamage(n *node, lasts time.Duration) {
	k := &n.kernel
	if w.chance(0.25) {
		w.note("the mounts on %s hang", n.name)
		k.hangsUntil = w.now.Add(lasts)
		return
	}
	if len(k.mounts) == 0 {
		return
	}
	if w.chance(0.2) {
		k.stall(pick(w, k.mounts...).disk, true)
		return
	}
	k.harm(pick(w, k.mounts...).disk, w.chance(0.4))
	if w.chance(0.3) {
		w.after(w.within(4*time.Second), func() { n.crashAgent(w.within(time.Second)) })
	}
}

func (k *kernel) harm(disk string, readOnly bool) {
	k.n.w.note("the file system of %s on %s dies (read-only: %t)", disk, k.n.name, readOnly)
	for _, m := range k.mounts {
		if m.disk == disk && m.damage.at.IsZero() {
			m.damage = damage{at: k.n.w.now, readOnly: readOnly}
		}
	}
}

func (k *kernel) stall(disk string, stalled bool) {
	k.n.w.note("the file system of %s on %s is stalled: %t", disk, k.n.name, stalled)
	for _, m := range k.mounts {
		if m.disk == disk {
			m.stalled = stalled
		}
	}
}

// ForceUnmount kills the whole file system, as it does with FUSE.
func (k syscalls) ForceUnmount(path string) error {
	if !k.agent.survives() {
		return errAgentDead
	}
	w, forced := k.n.w, k.at(path)
	if forced == nil {
		return nil
	}
	for _, m := range k.mounts {
		inUse := slices.ContainsFunc(k.n.allocs, func(a *nodeAlloc) bool { return slices.Contains(a.mounts, m) })
		if m.disk == forced.disk && inUse {
			w.fail("%s is unmounted by force on %s, though a task uses it at %s", m.disk, k.n.name, m.path)
		}
	}
	k.stall(forced.disk, false)
	k.harm(forced.disk, false)
	return k.unmount(path)
}

// damageOf returns what a new mount of the disk would find.
func (k *kernel) damageOf(disk string) damage {
	for _, m := range k.mounts {
		if m.disk == disk && !m.damage.at.IsZero() {
			return m.damage
		}
	}
	return damage{}
}

// failsIO reports whether the mount answers with errors. A fence does that too.
func (k *kernel) failsIO(m *mount) bool {
	return !m.damage.at.IsZero() && !m.damage.readOnly || m.deviceGone && !k.n.w.provider.detachIsNoFence
}

// useless reports whether damage keeps a target's task from its work.
func (m *mount) useless() bool {
	return !m.damage.at.IsZero() && (!m.damage.readOnly || !m.claims[0].Access.ReadOnly)
}

func (k syscalls) Probe(ctx context.Context, _ policy.MountTable, paths ...string) []error {
	w := k.n.w
	if w.now.Before(k.hangsUntil) {
		k.agent.Wait(ctx, nil, w.now.Add(w.within(time.Second)))
	}
	answers := make([]error, len(paths))
	for i, path := range paths {
		switch m := k.at(path); {
		case len(k.wrongAnswers) > 0:
			answers[i], k.wrongAnswers = k.wrongAnswers[0], k.wrongAnswers[1:]
		case m == nil:
			answers[i] = policy.ErrNotMounted
		case w.now.Before(k.hangsUntil), m.stalled:
			answers[i] = policy.ErrNoAnswer
		case k.failsIO(m):
			answers[i] = syscall.EIO
		}
	}
	return answers
}

// restartOnLoss stops the running task when the policy asks for that. It is then started as any other.
func (n *node) restartOnLoss(a *nodeAlloc) {
	w, agent, user := n.w, n.agent, a.user
	ctx, cancel := context.WithCancel(agent.ctx)
	a.stopWatching = cancel
	agent.Go(func() {
		defer cancel()
		loss := user.AwaitLoss(ctx)
		if loss == "" || a.stopping {
			return
		}
		if !slices.ContainsFunc(a.mounts, func(m *mount) bool { return m.deviceGone || !m.damage.at.IsZero() }) {
			w.fail("task %s on %s is restarted, though its mounts work: %s", a.id.Short(), n.name, loss)
		}
		run := a.runs
		w.after(w.within(killTimeout), func() {
			if a.running && !a.stopping && a.runs == run {
				w.note("task %s on %s has exited, as %s", a.id.Short(), n.id, loss)
				a.exit()
				a.healing = true
			}
		})
	})
}

// checkNotDead runs as a task starts on a mount. A probe cannot tell while it hangs, nor of what has just happened.
func (w *world) checkNotDead(n *node, a *nodeAlloc, m *mount) {
	const probeTakes = 2 * time.Second
	if m.useless() && w.now.Sub(m.damage.at) > probeTakes && w.now.Sub(n.kernel.hangsUntil) > probeTakes {
		w.fail("task %s starts on a dead mount of %s", a.id.Short(), m.disk)
	}
	if a.healing {
		w.reach(mountHealed)
	}
}

// unhealed returns a task that is on a dead mount or waits for a new one, or a claim that wrongly says so, or "".
func (w *world) unhealed(snap *state.Snapshot) string {
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			if slices.ContainsFunc(a.mounts, (*mount).useless) || a.healing && !a.stopping {
				return fmt.Sprintf("task %s on %s is not on a working mount", a.id.Short(), n.name)
			}
			for claim := range snap.AllocClaims(a.id) {
				if a.running && claim.Failure != nil {
					return fmt.Sprintf("task %s runs, but its claim says: %s", a.id.Short(), claim.Failure.Err.Message)
				}
			}
		}
	}
	return ""
}
