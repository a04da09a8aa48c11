package scheduler

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// rules are a group's constraints and affinities, with its job's and its tasks', ready to use.
type rules struct {
	*compiler
	group      *workload.Group
	tests      []constraintTest
	affinities []affinityTest
	distincts  []distinct
	spreads    []workload.Spread
	// features are worked out when a node is first tried, as that parses the templates.
	features func() []structs.Feature
	// exclusions and attractions hold what is known of each node, as each slot asks again.
	exclusions  map[*structs.Node]string
	attractions map[*structs.Node]int
	// patientNode holds the answer of someNodeWaits, once that has been asked.
	patientNode *bool
}

type constraintTest struct {
	name   string
	passes workload.NodeTest
}

type affinityTest struct {
	weight int
	passes workload.NodeTest
}

// A distinct constraint counts one group's allocations or, if group is empty, the whole job's.
type distinct struct {
	constraint  workload.Constraint
	group, name string
}

func newRules(c *compiler, group *workload.Group) *rules {
	c.prepare()
	job := c.job
	r := &rules{compiler: c, group: group, exclusions: map[*structs.Node]string{}, attractions: map[*structs.Node]int{}}
	r.features = sync.OnceValue(func() []structs.Feature { return job.FeaturesOf(group) })
	if c.refusal != "" {
		return r
	}
	r.spreads = slices.Concat(job.Spreads, group.Spreads)
	r.add("", job.Constraints, job.Affinities)
	r.add(group.Name, group.Constraints, group.Affinities)
	for _, task := range group.Tasks {
		r.add(group.Name, task.Constraints, task.Affinities)
	}
	return r
}

func (r *rules) add(scope string, constraints []workload.Constraint, affinities []workload.Affinity) {
	for _, constraint := range constraints {
		name := errs.Shorten(constraint.String(), maxReasonLength)
		if constraint.DistinctLimit() > 0 {
			r.distincts = append(r.distincts, distinct{constraint, scope, name})
		} else {
			r.tests = append(r.tests, constraintTest{name, r.compile(constraint)})
		}
	}
	for _, affinity := range affinities {
		r.affinities = append(r.affinities, affinityTest{affinity.Weight, r.compile(affinity.Constraint)})
	}
}

// Admits returns a test of whether a group's allocation of an index could run on a node, were there room and its CSI volumes.
func Admits(snap *state.Snapshot, job *workload.Job) func(group *workload.Group, index int, node *structs.Node) bool {
	c, known := &compiler{job: job}, map[*workload.Group]*rules{}
	return func(group *workload.Group, index int, node *structs.Node) bool {
		if known[group] == nil {
			known[group] = newRules(c, group)
		}
		return known[group].excludes(node) == "" && known[group].missingFeature(snap, node, index) == ""
	}
}

// readEveryNode reports whether each placement has to.
func (r *rules) readEveryNode() bool { return len(r.affinities)+len(r.spreads) > 0 }

// excludes says why the job does not want the group on the node, or "".
func (r *rules) excludes(node *structs.Node) string {
	reason, known := r.exclusions[node]
	if !known {
		reason = r.findExclusion(node)
		r.exclusions[node] = reason
	}
	return reason
}

func (r *rules) findExclusion(node *structs.Node) string {
	if !slices.ContainsFunc(r.job.Datacenters, func(pattern string) bool { return matches(pattern, node.Info.Datacenter) }) {
		return "not in the job's datacenters"
	}
	if pool := r.job.NodePool; pool != workload.EveryPool && poolName(pool) != poolName(node.Info.Pool) {
		return "not in the job's node pool"
	}
	if r.refusal != "" {
		return r.refusal
	}
	for _, test := range r.tests {
		if !test.passes(node) {
			return test.name
		}
	}
	return ""
}

func matches(pattern, name string) bool {
	if pattern == "*" || pattern == name {
		return true
	}
	matched, err := path.Match(pattern, name)
	return matched && err == nil
}

func poolName(pool string) string {
	if pool == "" {
		return workload.DefaultPool
	}
	return pool
}

// missingFeature names a feature, driver, host network or host volume that the node lacks, or returns "".
func (r *rules) missingFeature(snap *state.Snapshot, node *structs.Node, index int) string {
	for _, feature := range r.features() {
		switch {
		case node.Has(feature):
		case feature == structs.FeatureVault:
			return "the job needs Vault, and the node's agent file has no vault block with enabled = true and an address"
		default:
			return fmt.Sprintf("the node lacks the feature %s: upgrade it, and every server", feature)
		}
	}
	for _, task := range r.group.Tasks {
		if reason := driverProblem(task.Driver, node.Info.Drivers[task.Driver]); reason != "" {
			return reason
		}
	}
	if network := r.group.Network; network.IsOwn() {
		if trouble, known := node.Info.NetworkModes[network.Mode]; !known || trouble != "" {
			return fmt.Sprintf("missing network %q: %s", network.Mode, cmp.Or(trouble, "no file in the node's cni_config_dir has that name"))
		}
	}
	for _, port := range r.group.Ports {
		if _, ok := hostAddress(node, port); !ok {
			return fmt.Sprintf("missing host network %q for port %q", port.HostNetwork, port.Label)
		}
	}
	for _, request := range r.group.Volumes {
		if request.Type != workload.VolumeHost {
			continue
		}
		source := request.SourceFor(index, "")
		dynamic, trouble := snap.HostVolumeFor(r.job.Namespace, request, index, node)
		switch volume, ok := node.Info.HostVolumes[source]; {
		case trouble != "":
			return trouble
		case dynamic != nil:
		case !ok:
			return "missing host volume " + source
		case volume.ReadOnly && !request.ReadOnly:
			return "host volume " + source + " is read-only"
		}
	}
	return ""
}

func driverProblem(name string, driver structs.DriverInfo) string {
	var trouble string
	switch {
	case !driver.Detected:
		trouble = "driver " + name + " is not detected"
	case !driver.Healthy:
		trouble = "driver " + name + " is unhealthy"
	default:
		return ""
	}
	if driver.Description != "" {
		trouble += ": " + driver.Description
	}
	return trouble
}

func (r *rules) affinity(node *structs.Node) int {
	score, known := r.attractions[node]
	if !known {
		for _, affinity := range r.affinities {
			if affinity.passes(node) {
				score += affinity.weight
			}
		}
		r.attractions[node] = score
	}
	return score
}

// brokenDistinct names the distinct constraint which one more allocation on the node would break, or returns "".
func (r *rules) brokenDistinct(counts *allocCounts, node *structs.Node) string {
	for _, d := range r.distincts {
		count, set := counts.onNode(d.group, node.ID), true
		if d.constraint.Operator == workload.DistinctProperty {
			var value string
			value, set = workload.ResolveOn(node, d.constraint.Attribute)
			count = counts.byValue(d.group, d.constraint.Attribute)[value]
		}
		if !set || count >= d.constraint.DistinctLimit() {
			return d.name
		}
	}
	return ""
}
