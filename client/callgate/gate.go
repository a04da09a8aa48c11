// Package callgate decides which controller calls a node may make.
//
// It keeps the calls of successive leaders in order: a volume has one call at a
// time, and never one whose intent is older than an intent already seen. It
// reads no clock and does no I/O.
package callgate

import (
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxVolumes bounds the volumes whose newest intent is remembered one by one.
const maxVolumes = 1 << 14

// Gate admits the calls of one run of an agent. It is not safe for concurrent use.
type Gate struct {
	run    string
	busy   map[structs.VolumeKey]bool
	newest map[structs.VolumeKey]structs.IntentID
	// floor stands in for the intents that were dropped from newest.
	floor structs.IntentID
}

// New returns a gate that has seen no call. It refuses calls meant for any other
// run, since it cannot know what those came after. It ignores what follows a
// slash in a call's run, which names the run of the plugin.
func New(run string) *Gate {
	return &Gate{run: run, busy: map[structs.VolumeKey]bool{}, newest: map[structs.VolumeKey]structs.IntentID{}}
}

// Enter marks the call's volume busy until Leave. It returns an
// errs.Unavailable, errs.Stale or errs.Busy if the call must not be made.
func (g *Gate) Enter(call *structs.ControllerCall) error {
	switch agentRun, _, _ := strings.Cut(call.Run, "/"); {
	case agentRun != g.run:
		return errs.Errorf(errs.Unavailable, "the agent that runs plugin %q has restarted", call.Plugin)
	case call.Volume == structs.VolumeKey{}:
		return nil
	}
	if err := g.see(call.Volume, call.Intent); err != nil {
		return err
	}
	if g.busy[call.Volume] {
		return errs.Errorf(errs.Busy, "an earlier call for volume %s is still running", call.Volume)
	}
	g.busy[call.Volume] = true
	return nil
}

// Leave ends a call that Enter admitted.
func (g *Gate) Leave(call *structs.ControllerCall) { delete(g.busy, call.Volume) }

func (g *Gate) see(volume structs.VolumeKey, intent structs.IntentID) error {
	if intent == (structs.IntentID{}) {
		return nil
	}
	newest, known := g.newest[volume]
	if !known {
		newest = g.floor
	}
	if intent.Before(newest) {
		return errs.Errorf(errs.Stale, "a newer call for volume %s has overtaken this one", volume)
	}
	g.newest[volume] = intent
	if len(g.newest) > maxVolumes {
		g.forgetOlderHalf()
	}
	return nil
}

func (g *Gate) forgetOlderHalf() {
	intents := slices.SortedFunc(maps.Values(g.newest), func(a, b structs.IntentID) int {
		switch {
		case a.Before(b):
			return -1
		case b.Before(a):
			return 1
		}
		return 0
	})
	g.floor = intents[len(intents)/2]
	maps.DeleteFunc(g.newest, func(_ structs.VolumeKey, intent structs.IntentID) bool { return !g.floor.Before(intent) })
}
