package workload

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

// FuzzConstraint checks that a valid constraint can judge a node with any value, and judges it alike each time.
func FuzzConstraint(f *testing.F) {
	for operator, value := range map[string]string{
		"semver": ">= 1.2.0-a, != 2.0.0", "version": "~> 1.2", "regexp": "^1", "set_contains": "a, b", "<=": "1e3", "distinct_property": "2",
	} {
		f.Add("${meta.a}", operator, value, "1.2.3-b.1+c")
	}
	f.Fuzz(func(t *testing.T, attribute, operator, value, onNode string) {
		c := Constraint{attribute, Operator(operator), value}
		if job := (Job{Constraints: []Constraint{c}}); job.CheckConstraintsSize() != nil || c.validate() != nil {
			return
		}
		passes, err := c.Compile()
		must.NoError(t, err)
		node := &structs.Node{Info: structs.NodeInfo{Meta: map[string]string{"a": onNode}}}
		first := passes(node)
		passes(new(structs.Node))
		must.Eq(t, first, passes(node))
		must.NonNegative(t, c.DistinctLimit())
	})
}
