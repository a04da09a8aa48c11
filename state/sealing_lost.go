package state

import (
	"maps"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Lost reports whether the value is sealed with a key that the servers lack, as after a restore without it.
func (s *Snapshot) Lost(value string) bool {
	key, _ := structs.ParseSealed(value)
	return key != "" && !slices.Contains(s.Sealing().Usable, key)
}

// LostOf returns which of the secrets and flags are lost, or nil if none is. It does not fill in whose they are.
func (s *Snapshot) LostOf(secrets structs.Secrets, flags structs.MountFlags) *structs.LostSecrets {
	var lost structs.LostSecrets
	note := func(value string) bool {
		if !s.Lost(value) {
			return false
		}
		key, _ := structs.ParseSealed(value)
		lost.Keys = append(lost.Keys, key)
		return true
	}
	for name, value := range secrets {
		if note(value) {
			lost.Names = append(lost.Names, name)
		}
	}
	for _, flag := range flags {
		lost.MountFlags = note(flag) || lost.MountFlags
	}
	if len(lost.Keys) == 0 {
		return nil
	}
	slices.Sort(lost.Names)
	slices.Sort(lost.Keys)
	lost.Keys = slices.Compact(lost.Keys)
	return new(lost)
}

// NeedSecrets refuses a request whose call to a plugin would need a lost secret or flag.
func (s *Snapshot) NeedSecrets(secrets structs.Secrets, flags structs.MountFlags) error {
	if lost := s.LostOf(secrets, flags); lost != nil {
		return errs.Errorf(errs.Conflict, "this needs %s: give that again, or import the key with `pannier operator keys import FILE`", lost)
	}
	return nil
}

// LostSecrets lists all that has to be given again. It reads the whole state.
func (s *Snapshot) LostSecrets() (all []structs.LostSecrets) {
	add := func(holder structs.SecretHolder, namespace, id string, secrets structs.Secrets, flags structs.MountFlags) {
		if lost := s.LostOf(secrets, flags); lost != nil {
			lost.Holder, lost.Namespace, lost.ID = holder, namespace, id
			all = append(all, *lost)
		}
	}
	for class := range classes.all(s) {
		add(structs.HolderClass, "", class.Name, class.Settings.Secrets, class.Settings.MountOptions.Flags)
	}
	for v := range volumes.all(s) {
		own := v.Spec.Settings
		if v.Origin != nil && s.Class(v.Origin.Name) == nil {
			own = v.Settings() // the class cannot bring its part again
		}
		add(structs.HolderVolume, v.Spec.Namespace, v.Spec.ID, own.Secrets, own.MountOptions.Flags)
		if v.Deletion != nil {
			add(structs.HolderDeletion, v.Spec.Namespace, v.Spec.ID, v.Deletion.Secrets, nil)
		}
	}
	for snapshot := range snapshots.all(s) {
		own := maps.Clone(snapshot.Secrets)
		if v := s.Volume(snapshot.Volume); snapshot.Of(v) && snapshot.Step() == "" {
			// Only its deletion is left, which takes the volume's.
			for name := range v.Settings().Secrets {
				delete(own, name)
			}
		}
		add(structs.HolderSnapshot, snapshot.Volume.Namespace, snapshot.Key.Name, own, nil)
	}
	for job := range jobs.all(s) {
		add(structs.HolderJob, job.Namespace, job.ID, nil, structs.SecretValues(job))
	}
	for v := range variables.all(s) {
		add(structs.HolderVariable, v.Namespace, v.Path, v.Items, nil)
	}
	for r := range repositories.all(s) {
		add(structs.HolderRepository, r.Namespace, r.Name, structs.Overlay(r.Env, r.Password), nil)
	}
	if own := s.StateBackups(); own != nil {
		add(structs.HolderStateRepository, "", own.Repository.Name, structs.Overlay(own.Repository.Env, own.Repository.Password), nil)
	}
	return all
}

// withFlagsAgain returns a volume that is being created with the flags that its spec and its class now give, in place of lost
// ones. A create that may have succeeded is otherwise repeated only as it was, which it then never could be.
func (s *Snapshot) withFlagsAgain(v *structs.Volume, own, ofClass structs.MountFlags) *structs.Volume {
	if v.Creation == nil {
		return v
	}
	next := *v
	if given := len(own) > 0 && own[0] != structs.Redacted; given && slices.ContainsFunc(v.Spec.Settings.MountOptions.Flags, s.Lost) {
		next.Spec.Settings.MountOptions.Flags, v = own, &next
	}
	if len(ofClass) > 0 && v.Origin != nil && slices.ContainsFunc(v.Origin.Settings.MountOptions.Flags, s.Lost) {
		next.Origin = new(*v.Origin)
		next.Origin.Settings.MountOptions.Flags, v = ofClass, &next
	}
	return v
}
