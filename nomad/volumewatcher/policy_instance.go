package volumewatcher

import (
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// withCall completes a step that is due: with no call if the plugin has none for it, else with a controller.
func (v *view) withCall(s step) step {
	call := s.call(v.key)
	if v.snap.NeedsNoCall(call) {
		return s.commits(&state.SkipCall{Call: call})
	}
	if v.snap.AwaitsSwap(v.volume) {
		return s.held(holdReplacement)
	}
	if s.lost = v.lostFor(s); s.lost != nil {
		return s.held(holdSecrets)
	}
	if open := v.snap.OvertakenWait(call, v.now); open != nil {
		s.awaited, s.notBefore = v.snap.Node(open.Instance), open.Deadline
		return s.held(holdEarlierCall)
	}
	if v.snap.Plugin(v.plugin).OnNodeDisks() {
		return v.inFolder(s)
	}
	if intent := v.snap.Intent(v.key); intent != nil && !v.snap.InstanceGone(v.plugin, intent.Instance) {
		// A driver locks only within its process, so no other may be asked while this one could still be at work.
		pinned := v.snap.Instance(v.plugin, structs.PluginController, intent.Instance)
		healthy, running := v.snap.InstanceHealthy(pinned), v.now.Before(intent.Deadline)
		switch {
		case healthy && (running || v.unreachable[intent.Instance].IsZero()):
			return v.on(s, pinned)
		case running && !v.snap.MayOvertake(intent, call, v.now):
			s.awaited, s.notBefore = v.snap.Node(intent.Instance), intent.Deadline
			return s.held(holdEarlierCall)
		}
	}
	return v.on(s, preferred(v.snap, v.plugin, v.unreachable))
}

// on gives the step to the instance, after its back-off. One that has turned healthy since the failure is tried at once.
func (v *view) on(s step, instance *structs.PluginInstance) step {
	if !v.snap.InstanceHealthy(instance) {
		return s.held(holdPlugin)
	}
	if f := s.progress.Failure; f != nil && f.Intent >= max(instance.HealthyIndex, s.renewed) {
		if f.Lasting() {
			return s.held(holdRefused)
		}
		s.notBefore = f.NextTry
	}
	s.instance = instance
	return s
}

// unreachable holds when each controller that could not be reached was last tried. It is never changed in place.
type unreachable map[structs.NodeID]time.Time

// preferred returns the one controller that gets all of a plugin's calls: the
// one healthy longest, but those that could not be reached come last, in turn.
func preferred(snap *state.Snapshot, plugin structs.PluginID, tried unreachable) (best *structs.PluginInstance) {
	for instance := range snap.HealthyControllers(plugin) {
		if tried[instance.Node].IsZero() {
			return instance
		}
		if best == nil || tried[instance.Node].Before(tried[best.Node]) {
			best = instance
		}
	}
	return best
}
