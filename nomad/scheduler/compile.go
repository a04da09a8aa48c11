package scheduler

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A compiler makes the tests of one job's constraints, once each however many groups share them.
type compiler struct {
	job   *workload.Job
	tests map[workload.Constraint]workload.NodeTest
	// refusal is set if the job was stored with constraints that are too large to compile.
	refusal string
}

// prepare is left until a group needs its rules.
func (c *compiler) prepare() {
	if c.tests != nil {
		return
	}
	c.tests = map[workload.Constraint]workload.NodeTest{}
	if err := c.job.CheckConstraintsSize(); err != nil {
		c.refusal = err.Error()
	}
}

// compile lets no node pass a constraint that cannot be understood.
func (c *compiler) compile(constraint workload.Constraint) workload.NodeTest {
	test := c.tests[constraint]
	if test == nil {
		var err error
		if test, err = constraint.Compile(); err != nil {
			test = func(*structs.Node) bool { return false }
		}
		c.tests[constraint] = test
	}
	return test
}
