package structs

import (
	"cmp"
	"maps"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Retarget sets the mutable parameters that the volume is to have, in place of
// any earlier target. The empty target withdraws that.
func (v *Volume) Retarget(target ModifyTarget, now time.Time) (*Volume, error) {
	if err := cmp.Or(v.mustBeReady(), ValidateMap("mutable_parameters", target.Parameters), Optional(ValidateID, "class", target.Class)); err != nil {
		return nil, err
	}
	old := v.Modification
	if old == nil && v.reached(target) || old != nil && old.Want.equal(target) {
		return v, nil
	}
	next := *v
	next.Modification = &Modification{Want: target, Progress: Progress{Since: now}}
	switch m := next.Modification; {
	case old != nil && (old.Progress.Unsettled() || old.MaybeApplied):
		m.Sent, m.Superseded, m.MaybeApplied = old.Sent, true, old.MaybeApplied
		m.Progress.Open, m.Progress.Uncertain = old.Progress.Open, old.Progress.Uncertain
		if target.Class == "" {
			// The old call may yet change keys that the new target leaves out.
			m.Want = ModifyTarget{Parameters: Overlay(v.currentValues(old.Sent.Parameters), target.Parameters)}
			if old.Sent.Class != "" {
				m.Want.Class = v.Class
			}
		}
	case v.reached(target):
		next.Modification = nil
	}
	return &next, nil
}

func (v *Volume) currentValues(keys map[string]string) map[string]string {
	values := maps.Clone(v.Mutable)
	maps.DeleteFunc(values, func(key, _ string) bool { _, ok := keys[key]; return !ok })
	return values
}

func (t ModifyTarget) equal(other ModifyTarget) bool {
	return t.Class == other.Class && maps.Equal(t.Parameters, other.Parameters)
}

func (t ModifyTarget) String() string {
	if t.Class != "" {
		return "class " + t.Class
	}
	return formatPairs(t.Parameters)
}

// reached is false for any class: only the watcher looks up what that holds.
func (v *Volume) reached(target ModifyTarget) bool {
	return target.Class == "" && v.has(target.Parameters)
}

func (v *Volume) has(parameters map[string]string) bool {
	for key, want := range parameters {
		if value, ok := v.Mutable[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// LacksClass reports whether the modification waits for its class, which is nil until it exists.
func (m *Modification) LacksClass(class *VolumeClass) bool {
	return m.Want.Class != "" && class == nil && !m.Progress.Unsettled()
}

// ModifiesNothing reports whether the modification can be finished with no call.
func (v *Volume) ModifiesNothing(class *VolumeClass) bool {
	m := v.Modification
	want := m.Want.resolve(class).Parameters
	return !m.Progress.Unsettled() && (len(want) == 0 || !m.MaybeApplied && v.has(want))
}

func (t ModifyTarget) resolve(class *VolumeClass) ModifyTarget {
	if class != nil {
		t.Parameters = Overlay(class.Settings.MutableParameters, t.Parameters)
	}
	return t
}

// begin repeats the target of a call that may have taken effect, until that is known.
func (m Modification) begin(class *VolumeClass) *Modification {
	if !m.Progress.Unsettled() {
		m.Sent, m.Superseded = m.Want.resolve(class), false
	}
	m.Progress = m.Progress.begin()
	return &m
}

func (v *Volume) endModify(f *Failure, now time.Time) *Volume {
	next, m := *v, *v.Modification
	next.Modification = &m
	if f != nil {
		m.Progress = m.Progress.fail(f)
		m.MaybeApplied = m.MaybeApplied || m.Progress.Uncertain && f.Err.Class == errs.Final
		m.Progress.Uncertain = m.Progress.Uncertain && !f.Answered()
		if !f.Answered() || !m.Superseded {
			return &next
		}
	} else {
		next.Mutable, next.Class = Overlay(v.Mutable, m.Sent.Parameters), cmp.Or(m.Sent.Class, v.Class)
		m.MaybeApplied = false
	}
	if !m.Superseded || !m.MaybeApplied && next.reached(m.Want) {
		next.Modification = nil
	}
	if !m.MaybeApplied {
		m.Sent = ModifyTarget{}
	}
	m.Superseded, m.Progress = false, Progress{Since: now}
	return &next
}

// FollowClass returns the volume after an edit of a class that it names. It
// takes on new mount options and, unless it is steered, credentials. A pending move starts afresh.
func (v *Volume) FollowClass(class *VolumeClass) *Volume {
	next := *v
	if v.Origin != nil && v.Origin.Name == class.Name && !v.GoesWithout(class) {
		origin := *v.Origin
		origin.Settings.Secrets = class.Settings.Secrets
		// A create that may have succeeded has to be repeated as it was, or its refusal would prove nothing.
		if v.Creation == nil || !v.Creation.Progress.Unsettled() {
			origin.Settings.MountOptions = class.Settings.MountOptions
		}
		next.Origin = &origin
	}
	if v.Modification != nil && v.Modification.Want.Class == class.Name {
		m := *v.Modification
		m.Progress.Failure, m.Superseded = nil, m.Progress.Unsettled()
		next.Modification = &m
	}
	return &next
}
