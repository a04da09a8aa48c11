package workload

import (
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestConstraints(t *testing.T) {
	node := &structs.Node{ID: "id", Info: structs.NodeInfo{
		Name: "a", Datacenter: "dc1",
		Attributes: map[string]string{"cpu.numcores": "16", "kernel.version": "6.1.0-rc2", "driver.version": "27.3.1"},
		Meta:       map[string]string{"tags": "ssd, gpu", "home": "dc1"},
	}}
	for constraint, want := range map[Constraint]bool{
		{"${node.unique.name}", "=", "a"}:                 true,
		{"${node.unique.name}", "!=", "a"}:                false,
		{"${node.datacenter}", "=", "${meta.home}"}:       true,
		{"${meta.absent}", "=", ""}:                       false,
		{"${meta.absent}", "!=", "x"}:                     true,
		{"${meta.absent}", "<", "x"}:                      false,
		{"${meta.absent}", "is_not_set", ""}:              true,
		{"${meta.tags}", "is_set", ""}:                    true,
		{"${attr.cpu.numcores}", ">", "8"}:                true,
		{"${attr.cpu.numcores}", "<=", "16.0"}:            true,
		{"${node.datacenter}", ">=", "dc2"}:               false,
		{"${node.datacenter}", "regexp", `^dc\d$`}:        true,
		{"${meta.tags}", "set_contains", "gpu,ssd"}:       true,
		{"${meta.tags}", "set_contains", "gpu,hdd"}:       false,
		{"${meta.tags}", "set_contains_any", "gpu,hdd"}:   true,
		{"${attr.driver.version}", "version", "~> 27.1"}:  true,
		{"${attr.kernel.version}", "version", ">= 5.0"}:   false,
		{"${attr.kernel.version}", "semver", ">= 5.0.0"}:  true,
		{"${attr.kernel.version}", "semver", ">5, >=6.1"}: false,
		{"${meta.tags}", "semver", ">= 0.0.0"}:            false,
	} {
		passes, err := constraint.Compile()
		must.NoError(t, err)
		must.Eq(t, want, passes(node), must.Sprint(constraint))
	}
}

func TestAJobsConstraintsHaveOneBudget(t *testing.T) {
	regexp := func(attribute, value string) Constraint { return Constraint{attribute, "regexp", value} }
	const name = "${node.unique.name}"
	inTasks := func(n int, c Constraint) *Job {
		return &Job{Groups: []*Group{nil, {Tasks: append(slices.Repeat([]*Task{{Affinities: []Affinity{{Constraint: c}}}}, n), nil)}}}
	}
	must.NoError(t, inTasks(100, regexp(name, `^[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63}){0,10}$`)).CheckConstraintsSize())
	must.ErrorContains(t, inTasks(1, regexp(name, "(?:abcdefghijk){1000}")).Validate(), "pattern is too large")
	for _, job := range []*Job{
		inTasks(30, regexp(name, "(?:abcdefgh){1000}")),
		inTasks(1, regexp(strings.Repeat("a", 4096), "(?:abcdefgh){1000}")),
		inTasks(100, Constraint{name, "version", strings.Repeat(">1,", 1000) + "1"}),
		{Groups: []*Group{{Tasks: slices.Repeat([]*Task{{Constraints: []Constraint{{name, DistinctProperty, ""}}}}, 129)}}},
		{Constraints: []Constraint{{strings.Repeat("a", 5000), DistinctProperty, "2"}}, Groups: []*Group{{}}},
		inTasks(10_000, Constraint{"a", "=", "a"}),
	} {
		must.ErrorContains(t, job.Validate(), "too large together")
	}
}

func TestSpreadsAreFewAndShort(t *testing.T) {
	spread := Spread{Attribute: "${meta.rack}"}
	must.NoError(t, validateSpreads(slices.Repeat([]Spread{spread}, maxSpreads)))
	must.ErrorContains(t, validateSpreads(slices.Repeat([]Spread{spread}, maxSpreads+1)), "spreads")
	must.ErrorContains(t, validateSpreads([]Spread{{Attribute: spread.Attribute, Targets: make([]SpreadTarget, maxBlocks+1)}}), "targets")
	must.ErrorContains(t, validateSpreads([]Spread{{Attribute: "${meta." + strings.Repeat("a", 512) + "}"}}), "the limit is 512")
}
