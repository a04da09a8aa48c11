package workload

import (
	"encoding/json"

	"github.com/pannier-io/pannier/structs/errs"
)

// Scaling bounds a group's count, and tells an autoscaler how to choose it.
type Scaling struct {
	Min, Max int
	Enabled  bool
	// Policy is a JSON object that only the autoscaler reads.
	Policy json.RawMessage
}

func (s *Scaling) validate(count int) error {
	switch {
	case s == nil:
		return nil
	case s.Min < 0 || s.Max < s.Min:
		return errs.InvalidKey("scaling", "scaling: max is required, and must be at least min, which is %d", s.Min)
	case len(s.Policy) > maxValueLength:
		return errs.InvalidKey("scaling", "scaling: policy is %d bytes long; the limit is %d", len(s.Policy), maxValueLength)
	case count < s.Min || count > s.Max:
		return errs.InvalidKey("count", "count is %d, but the scaling block allows from %d to %d", count, s.Min, s.Max)
	}
	return nil
}

// Scaled returns the job with another count for one of its groups.
func (j *Job) Scaled(name string, count int) (*Job, error) {
	if j.Group(name) == nil {
		return nil, errs.Errorf(errs.NotFound, "job %q has no group %.140q", j.ID, name)
	}
	next := *j
	next.Groups, next.Submission = nil, nil
	for _, group := range j.Groups {
		if group.Name == name {
			group = new(*group)
			group.Count = count
		}
		next.Groups = append(next.Groups, group)
	}
	return &next, nil
}
