package structs

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Begin is the intent of one of the volume's own calls. class is the one that a
// modification asks for, if that exists.
func (v *Volume) Begin(step Step, class *VolumeClass) (*Volume, error) {
	next := *v
	switch {
	case v.Holds(HoldCreate) || v.Holds(HoldDelete):
		return nil, errs.Errorf(errs.Stale, "volume %s waits for an operator to confirm it", v.Key())
	case step == StepCreate && v.Creation != nil && !v.Vacant():
		c := *v.Creation
		c.Progress = c.Progress.begin()
		next.Creation = &c
	case step == StepDelete && v.Deletion != nil && v.Creation == nil:
		d := *v.Deletion
		d.Progress = d.Progress.begin()
		next.Deletion = &d
	case step == StepExpand && v.Expansion != nil && v.Phase() == VolumeReady:
		next.Expansion = v.Expansion.begin()
	case step == StepModify && v.Modification != nil && v.Phase() == VolumeReady && !v.Modification.LacksClass(class):
		next.Modification = v.Modification.begin(class)
	default:
		return nil, errs.Errorf(errs.Stale, "volume %s needs no %s", v.Key(), step)
	}
	return &next, nil
}

// End is the outcome of the call that Begin announced: f, or else result. It
// returns nil if the volume's row is to be removed.
func (v *Volume) End(step Step, result *ControllerResult, f *Failure, now time.Time) (*Volume, error) {
	switch {
	case step == StepCreate && v.Creation != nil && f != nil:
		return v.failCreate(f), nil
	case step == StepCreate && v.Creation != nil && result.Volume != nil:
		return v.made(result.Volume), nil
	case step == StepDelete && v.Deletion != nil && f != nil:
		return v.failDelete(f), nil
	case step == StepDelete && v.Deletion != nil:
		return nil, nil
	case step == StepExpand && v.Expansion != nil:
		return v.endExpand(result, f, now), nil
	case step == StepModify && v.Modification != nil:
		return v.endModify(f, now), nil
	}
	return nil, errs.Errorf(errs.Stale, "volume %s has no %s under way", v.Key(), step)
}
