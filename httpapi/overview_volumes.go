package httpapi

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

var volumeStateNames = each(
	[]api.VolumeState{api.StateStuck, api.StateCreating, api.StateDeleting, api.StateChanging, api.StateInUse, api.StateFree},
	func(s api.VolumeState) string { return string(s) })

// volumeStates gives each volume of a snapshot its state. Only the unfinished ones are explained, and only once.
type volumeStates struct {
	*API
	snap       *state.Snapshot
	unfinished map[structs.VolumeKey][]structs.PendingStep
}

func (a *API) volumeStates(snap *state.Snapshot) *volumeStates {
	vs := &volumeStates{API: a, snap: snap, unfinished: map[structs.VolumeKey][]structs.PendingStep{}}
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

func listOverviewVolumes(c *call, snap *state.Snapshot) (any, error) {
	name, err := c.choiceOrNone("state", volumeStateNames...)
	if err != nil {
		return nil, err
	}
	wanted, query := api.VolumeState(name), volumeQuery{plugin: structs.PluginID(c.params.Get("plugin_id"))}
	views, states, search := c.volumeViews(snap), c.volumeStates(snap), c.searchText()
	candidates := func(page state.Page) iter.Seq[*structs.Volume] { return query.candidates(snap, page) }
	switch wanted {
	case "":
	case api.StateInUse, api.StateFree:
		candidates = func(page state.Page) iter.Seq[*structs.Volume] {
			return snap.VolumesByUse(wanted == api.StateInUse, page)
		}
	default:
		candidates = whole(volumesAt(snap, slices.Collect(maps.Keys(states.unfinished))))
	}
	keep := func(v *structs.Volume) bool {
		return (query.plugin == "" || v.Plugin == query.plugin) && search.isIn(v.Spec.ID, v.Spec.Name, v.ExternalID) && (wanted == "" || states.of(v) == wanted)
	}
	return listing[structs.Volume, api.OverviewVolume]{
		rows:      func(page state.Page) iter.Seq[*structs.Volume] { return where(candidates(page), keep) },
		id:        func(v *structs.Volume) string { return v.Spec.ID },
		namespace: func(v *structs.Volume) string { return v.Spec.Namespace }, byNamespace: true,
		view: func(v *structs.Volume) *api.OverviewVolume {
			view := &api.OverviewVolume{VolumeStub: *views.stub(v), State: states.of(v)}
			if claim := states.holder(v.Key()); claim != nil && c.readsVolumes(v.Spec.Namespace) {
				view.Holder = claimView(claim)
			}
			return view
		},
	}.page(c)
}

// choiceOrNone is for a filter, which has no default.
func (c *call) choiceOrNone(name string, words ...string) (string, error) {
	if c.params.Get(name) == "" {
		return "", nil
	}
	return c.choice(name, words...)
}

// searchText is found anywhere in a field, in either case.
type searchText string

func (c *call) searchText() searchText {
	return searchText(strings.ToLower(strings.TrimSpace(c.params.Get("search"))))
}

func (s searchText) isIn(fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), string(s)) })
}
