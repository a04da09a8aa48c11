package overviewapi

import (
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

var volumeStateNames = present.Each(
	[]api.VolumeState{api.StateStuck, api.StateCreating, api.StateDeleting, api.StateChanging, api.StateInUse, api.StateFree},
	func(s api.VolumeState) string { return string(s) })

// volumeStates gives each volume of a snapshot its state. It works out no volume's steps twice.
type volumeStates struct {
	server    *nomad.Server
	snap      *state.Snapshot
	explained map[structs.VolumeKey][]structs.PendingStep
}

func newVolumeStates(server *nomad.Server, snap *state.Snapshot) *volumeStates {
	return &volumeStates{server: server, snap: snap, explained: map[structs.VolumeKey][]structs.PendingStep{}}
}

func (vs *volumeStates) steps(key structs.VolumeKey) []structs.PendingStep {
	steps, known := vs.explained[key]
	if !known {
		steps = vs.server.Volumes.AllSteps(vs.snap, key)
		vs.explained[key] = steps
	}
	return steps
}

func (vs *volumeStates) of(v *structs.Volume) api.VolumeState {
	return present.VolumeState(vs.snap, v, vs.steps(v.Key()))
}

// count takes every volume for a resting one, and then corrects that for the unfinished.
func (vs *volumeStates) count(unfinished []structs.VolumeKey, listed func(namespace string) bool) map[api.VolumeState]int {
	counts := map[api.VolumeState]int{}
	for _, name := range volumeStateNames {
		counts[api.VolumeState(name)] = 0
	}
	for namespace, occupancy := range vs.snap.Occupancies() {
		if listed(namespace) {
			counts[api.StateInUse] += occupancy.Claimed
			counts[api.StateFree] += occupancy.Unclaimed
		}
	}
	for _, key := range unfinished {
		if v := vs.snap.Volume(key); v != nil && listed(key.Namespace) {
			counts[present.RestingState(vs.snap.History(key))]--
			counts[vs.of(v)]++
		}
	}
	return counts
}

func (vs *volumeStates) holder(key structs.VolumeKey) *structs.Claim {
	for claim := range vs.snap.Claims(key) {
		if claim.State != structs.ClaimWaiting {
			return claim
		}
	}
	return nil
}

func listOverviewVolumes(c *rest.Call, snap *state.Snapshot) (any, error) {
	name, err := c.Params.ChoiceOrNone("state", volumeStateNames...)
	if err != nil {
		return nil, err
	}
	wanted, query := api.VolumeState(name), candidates[api.VolumeState(name)]
	query.Plugin, query.Text = structs.PluginID(c.Params.Get("plugin_id")), requestedText(c)
	views, states := present.NewVolumes(c.Server, snap), newVolumeStates(c.Server, snap)
	return present.VolumeListing(snap, query, func(v *structs.Volume) *api.OverviewVolume {
		now := states.of(v)
		if wanted != "" && now != wanted {
			return nil
		}
		view := &api.OverviewVolume{VolumeStub: *views.Stub(c, v), State: now}
		if claim := states.holder(v.Key()); claim != nil && c.ReadsVolumes(v.Spec.Namespace) {
			view.Holder = present.Claim(claim)
		}
		return view
	}).Page(c)
}

// candidates finds the volumes that may be in each state. Only one with unfinished work can turn out to be in another.
var candidates = map[api.VolumeState]state.VolumeQuery{
	api.StateStuck:    {Unfinished: true},
	api.StateCreating: {Phase: structs.VolumeCreating},
	api.StateDeleting: {Phase: structs.VolumeTerminating},
	api.StateChanging: {Phase: structs.VolumeReady, Unfinished: true},
	api.StateInUse:    {Phase: structs.VolumeReady, Use: state.Claimed},
	api.StateFree:     {Phase: structs.VolumeReady, Use: state.Unclaimed},
}

func requestedText(c *rest.Call) string { return strings.TrimSpace(c.Params.Get("search")) }
