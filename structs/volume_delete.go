package structs

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// MayExist reports whether the provider may have a disk for the volume.
func (v *Volume) MayExist() bool { return v.Creation == nil || v.Creation.Progress.Unsettled() }

// MarkDeleted asks for the volume to be deleted. It returns nil if no disk can
// exist, so that the row can simply go. One that may exist is created again
// under its name first, to learn its ID.
func (v *Volume) MarkDeleted(deferred bool, secrets Secrets, now time.Time) *Volume {
	if !v.MayExist() {
		return nil
	}
	next := *v
	d := Deletion{Progress: Progress{Since: now}}
	if v.Deletion != nil {
		d = *v.Deletion
	}
	d.Progress, d.Deferred, d.Secrets = d.Progress.resetBackoff(), d.Deferred || deferred, Overlay(d.Secrets, secrets)
	next.Deletion = &d
	if v.Creation != nil {
		c := *v.Creation
		c.Progress = c.Progress.resetBackoff()
		next.Creation = &c
	}
	return &next
}

// DeletionSecrets returns the volume's secrets, with those of a request to delete it put over them.
func (v *Volume) DeletionSecrets() Secrets {
	if v.Deletion == nil {
		return v.Settings().Secrets
	}
	return Overlay(v.Settings().Secrets, v.Deletion.Secrets)
}

// Unmark takes back a deletion that has not begun, or that a retention would begin.
func (v *Volume) Unmark() (*Volume, error) {
	switch {
	case v.Deletion == nil:
		return v.Kept(), nil
	case v.Deletion.Progress.Unsettled() && !v.Holds(HoldDelete):
		return nil, errs.Errorf(errs.Conflict, "volume %q may be gone already: the provider has been asked to delete it", v.Spec.ID)
	case v.Swapped().Role == RoleFresh:
		return nil, v.MustBeSettled()
	case v.Owner != "":
		return nil, errs.Errorf(errs.Conflict, "volume %q is the scratch volume of allocation %s, and goes with it", v.Spec.ID, v.Owner.Short())
	}
	next := *v.Kept()
	next.Deletion = nil
	if v.Holds(HoldDelete) {
		// It may have had a second reason for a hold.
		return next.WithHold(nil).Restored(v.Hold.Since), nil
	}
	return &next, nil
}

// failDelete leaves no mark if the caller hears of a refusal.
func (v *Volume) failDelete(f *Failure) *Volume {
	d := *v.Deletion
	d.Progress = d.Progress.fail(f)
	next := *v
	next.Deletion = &d
	if d.Progress.refused() {
		d.Progress.Uncertain = false
		if !d.Deferred {
			next.Deletion = nil
		}
	}
	return &next
}
