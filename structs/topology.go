package structs

import (
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// Topology is a place, as the provider's segments describe it. Keys ignore case.
type Topology map[string]string

// Within reports whether t has every segment of area.
func (t Topology) Within(area Topology) bool {
	for key, value := range area {
		if !t.has(key, value) {
			return false
		}
	}
	return true
}

func (t Topology) has(key, value string) bool {
	for k, v := range t {
		if v == value && strings.EqualFold(k, key) {
			return true
		}
	}
	return false
}

// Reaches reports whether a node at t can use a volume with these topologies.
// A volume with none is reachable everywhere.
func (t Topology) Reaches(volume []Topology) bool {
	return len(volume) == 0 || slices.ContainsFunc(volume, t.Within)
}

func (t Topology) String() string { return formatPairs(t) }

func formatPairs(m map[string]string) string {
	pairs := make([]string, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, key+"="+m[key])
	}
	return strings.Join(pairs, ", ")
}

// TopologyRequest says where a volume must, and should, be made.
type TopologyRequest struct {
	Required, Preferred []Topology
}

// IsZero reports whether anywhere will do.
func (r TopologyRequest) IsZero() bool { return len(r.Required)+len(r.Preferred) == 0 }

// Equal reports whether both ask for the same places, in the same order.
func (r TopologyRequest) Equal(other TopologyRequest) bool {
	return slices.EqualFunc(r.Required, other.Required, maps.Equal) && slices.EqualFunc(r.Preferred, other.Preferred, maps.Equal)
}

const maxSegmentLength = 63

func (r TopologyRequest) validate() error {
	for _, topology := range slices.Concat(r.Required, r.Preferred) {
		if len(topology) == 0 {
			return errs.InvalidKey("topology_request", "topology_request has a topology with no segments")
		}
		for _, key := range slices.Sorted(maps.Keys(topology)) {
			prefix, name, _ := strings.Cut(key, "/")
			if key == "" || max(len(prefix), len(name), len(topology[key])) > maxSegmentLength {
				return errs.InvalidKey("topology_request", "topology segment %.140q needs a key, and its prefix, name and value may each be %d bytes long", key, maxSegmentLength)
			}
		}
	}
	for _, preferred := range r.Preferred {
		if !preferred.Reaches(r.Required) {
			return errs.Keys("topology_request", "preferred").Invalid("topology_request prefers %s, which is not among the required topologies", preferred)
		}
	}
	return nil
}
