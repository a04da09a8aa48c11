package overviewapi

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/httpapi/volumeapi"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

var volumeStateNames = present.Each(
	[]api.VolumeState{api.StateStuck, api.StateCreating, api.StateDeleting, api.StateChanging, api.StateInUse, api.StateFree},
	func(s api.VolumeState) string { return string(s) })

// volumeStates gives each volume of a snapshot its state. Only the unfinished ones are explained, and only once.
type volumeStates struct {
	server     *nomad.Server
	snap       *state.Snapshot
	unfinished map[structs.VolumeKey][]structs.PendingStep
}

func newVolumeStates(server *nomad.Server, snap *state.Snapshot) *volumeStates {
	vs := &volumeStates{server: server, snap: snap, unfinished: map[structs.VolumeKey][]structs.PendingStep{}}
	for _, key := range snap.Unfinished() {
		vs.unfinished[key] = nil
	}
	return vs
}

func (vs *volumeStates) steps(key structs.VolumeKey) []structs.PendingStep {
	steps, unfinished := vs.unfinished[key]
	if unfinished && steps == nil {
		steps = vs.server.Volumes.Steps(vs.snap, key)
		vs.unfinished[key] = steps
	}
	return steps
}

func (vs *volumeStates) of(v *structs.Volume) api.VolumeState {
	switch steps := vs.steps(v.Key()); {
	case slices.ContainsFunc(steps, structs.PendingStep.Stuck):
		return api.StateStuck
	case v.Phase() == structs.VolumeCreating:
		return api.StateCreating
	case v.Phase() == structs.VolumeTerminating:
		return api.StateDeleting
	case len(steps) > 0:
		return api.StateChanging
	}
	return restingState(vs.snap.History(v.Key()))
}

// restingState is that of a volume with no unfinished work.
func restingState(h *structs.History) api.VolumeState {
	if h.Claimed() {
		return api.StateInUse
	}
	return api.StateFree
}

// count takes every volume for a resting one, and then corrects that for the unfinished.
func (vs *volumeStates) count(listed func(namespace string) bool) map[api.VolumeState]int {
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
	for key := range vs.unfinished {
		if v := vs.snap.Volume(key); v != nil && listed(key.Namespace) {
			counts[restingState(vs.snap.History(key))]--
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
	wanted, query := api.VolumeState(name), volumeapi.Query{Plugin: structs.PluginID(c.Params.Get("plugin_id"))}
	views, states, search := present.NewVolumes(c.Server, snap), newVolumeStates(c.Server, snap), requestedText(c)
	candidates := func(page state.Page) iter.Seq[*structs.Volume] { return query.Candidates(snap, page) }
	switch wanted {
	case "":
	case api.StateInUse, api.StateFree:
		candidates = func(page state.Page) iter.Seq[*structs.Volume] {
			return snap.VolumesByUse(wanted == api.StateInUse, page)
		}
	default:
		candidates = rest.Whole(volumeapi.VolumesAt(snap, slices.Collect(maps.Keys(states.unfinished))))
	}
	keep := func(v *structs.Volume) bool {
		return (query.Plugin == "" || v.Plugin == query.Plugin) && search.isIn(v.Spec.ID, v.Spec.Name, v.ExternalID) && (wanted == "" || states.of(v) == wanted)
	}
	return rest.Listing[structs.Volume, api.OverviewVolume]{
		Rows:      func(page state.Page) iter.Seq[*structs.Volume] { return rest.Where(candidates(page), keep) },
		ID:        func(v *structs.Volume) string { return v.Spec.ID },
		Namespace: func(v *structs.Volume) string { return v.Spec.Namespace }, ByNamespace: true,
		View: func(v *structs.Volume) *api.OverviewVolume {
			view := &api.OverviewVolume{VolumeStub: *views.Stub(c, v), State: states.of(v)}
			if claim := states.holder(v.Key()); claim != nil && c.ReadsVolumes(v.Spec.Namespace) {
				view.Holder = present.Claim(claim)
			}
			return view
		},
	}.Page(c)
}

// requestedText is found anywhere in a field, in either case.
type searchText string

func requestedText(c *rest.Call) searchText {
	return searchText(strings.ToLower(strings.TrimSpace(c.Params.Get("search"))))
}

func (s searchText) isIn(fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), string(s)) })
}
