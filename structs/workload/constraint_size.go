package workload

import (
	"errors"
	"iter"

	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/pattern"
)

const (
	// maxConstraintsSize bounds the memory that a job's constraints take once compiled, and their time on each node.
	maxConstraintsSize = 200_000
	// leastConstraintSize keeps a job from having any number of short ones.
	leastConstraintSize = 32
	// maxDistinctSize bounds the distinct constraints on one group, which are worked out again for each slot and node.
	maxDistinctSize = 4096
)

// CheckConstraintsSize returns an error if the job's constraints and affinities must not be compiled.
// The last release stored jobs that it refuses.
func (j *Job) CheckConstraintsSize() error {
	total := 0
	for c := range j.allConstraints() {
		size, err := c.size()
		if errors.Is(err, pattern.ErrTooLarge) {
			return errs.Errorf(errs.Invalid, "regexp %s: %v", errs.Quote(c.Value), err)
		}
		if total += max(size, leastConstraintSize); total > maxConstraintsSize {
			return errs.Errorf(errs.Invalid, "the job's constraints and affinities are too large together: "+
				"the limit is %d characters, with each repeat in a pattern written out", maxConstraintsSize)
		}
	}
	for _, group := range j.Groups {
		if group != nil && distinctSize(j.Constraints)+group.distinctSize() > maxDistinctSize {
			return errs.Errorf(errs.Invalid, "the distinct_hosts and distinct_property constraints on group %s are too large together: "+
				"the limit is %d characters, with at least %d for each", errs.Quote(group.Name), maxDistinctSize, leastConstraintSize)
		}
	}
	return nil
}

func (g *Group) distinctSize() int {
	size := distinctSize(g.Constraints)
	for _, task := range g.Tasks {
		if task != nil {
			size += distinctSize(task.Constraints)
		}
	}
	return size
}

func distinctSize(constraints []Constraint) (size int) {
	for _, c := range constraints {
		if c.DistinctLimit() > 0 {
			size += max(len(c.Attribute)+len(c.Value), leastConstraintSize)
		}
	}
	return size
}

func (c Constraint) size() (int, error) {
	if c.Operator != "regexp" {
		return len(c.Attribute) + len(c.Value), nil
	}
	size, err := pattern.Size(c.Value)
	// Matching takes the pattern's size for each byte, and the attribute may be a long text of the job's own.
	return size * (1 + len(c.Attribute)/128), err
}

// allConstraints includes those of affinities. It runs before groups and tasks are known not to be null.
func (j *Job) allConstraints() iter.Seq[Constraint] {
	return func(yield func(Constraint) bool) {
		more := true
		each := func(constraints []Constraint, affinities []Affinity) {
			for _, constraint := range constraints {
				more = more && yield(constraint)
			}
			for _, affinity := range affinities {
				more = more && yield(affinity.Constraint)
			}
		}
		each(j.Constraints, j.Affinities)
		for _, group := range j.Groups {
			if group == nil {
				continue
			}
			each(group.Constraints, group.Affinities)
			for _, task := range group.Tasks {
				if task != nil {
					each(task.Constraints, task.Affinities)
					for _, device := range task.Resources.Devices {
						each(device.Constraints, device.Affinities)
					}
				}
			}
		}
	}
}

// remembered works a costly relation out once for each pair, as many nodes have the same value.
func remembered(holds relation) relation {
	known := map[[2]string]bool{}
	return func(left, right string) bool {
		result, ok := known[[2]string{left, right}]
		if !ok {
			result = holds(left, right)
			known[[2]string{left, right}] = result
		}
		return result
	}
}
