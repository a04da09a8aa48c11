package volumewatcher

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// secretsFor returns the secrets that go with a call about the volume itself.
func secretsFor(kind structs.Step, v *structs.Volume) structs.Secrets {
	if kind == structs.StepDelete || kind == structs.StepCreate {
		return v.DeletionSecrets()
	}
	return v.Settings().Secrets
}

// attachesWith returns the mount options of an attach: those of the job that first asked for it. If its flags are lost, a later claim's stand in.
func attachesWith(snap *state.Snapshot, v *structs.Volume, node structs.NodeID) structs.MountOptions {
	own, a := v.Settings().MountOptions, snap.Attachment(v.Key(), node)
	if a != nil && !slices.ContainsFunc(a.MountOptions.Flags, snap.Lost) {
		return own.With(a.MountOptions)
	}
	var ofJob structs.MountOptions
	if a != nil {
		ofJob = a.MountOptions
	}
	for claim := range snap.UnsettledClaims(v.Key()) {
		if claim.Node == node && claim.State == structs.ClaimTaken {
			if ofJob = claim.MountOptions; !slices.ContainsFunc(ofJob.Flags, snap.Lost) {
				break
			}
		}
	}
	return own.With(ofJob)
}

// needs returns the secrets and mount flags that the step's call would carry.
func (v *view) needs(s step) (structs.Secrets, structs.MountFlags) {
	switch {
	case s.snapshot != nil:
		return s.snapshot.Secrets, nil
	case v.volume == nil:
		return nil, nil
	}
	var options structs.MountOptions
	switch s.kind {
	case structs.StepCreate:
		options = v.volume.Settings().MountOptions
	case structs.StepControllerPublish:
		options = attachesWith(v.snap, v.volume, s.node)
	case structs.StepExpand:
		_, options = expandsAs(v.snap, v.volume)
	case structs.StepNodePublish, structs.StepNodeExpand:
		options = v.volume.Settings().MountOptions.With(s.claim.MountOptions)
	}
	return secretsFor(s.kind, v.volume), options.Flags
}

// lostFor returns what the step's call would need and cannot have, or nil.
func (v *view) lostFor(s step) *structs.LostSecrets { return v.snap.LostOf(v.needs(s)) }

// mount is the node's step. It is not told to take it while secrets are lost.
func (v *view) mount(c *structs.Claim) step {
	s := claimStep(structs.StepNodePublish, c)
	if s.lost = v.lostFor(s); s.lost != nil {
		return s.held(holdSecrets)
	}
	return s
}

// secretRemedies say how to give again each record that a lost value came from.
func (v *view) secretRemedies(s step) []structs.Remedy {
	remedies := []structs.Remedy{structs.RemedyToFillIn("Import the keys of the cluster that sealed it", "pannier operator keys import FILE")}
	if s.snapshot != nil {
		deletion := v.inNamespace("volume snapshot delete -secret KEY=VALUE", string(v.plugin), s.snapshot.Key.Name)
		return append(remedies, structs.RemedyToFillIn("Or delete the snapshot, and give its secrets with that", deletion))
	}
	secrets, flags := v.needs(s)
	lost := slices.DeleteFunc(append(structs.SecretValues(secrets), flags...), func(value string) bool { return !v.snap.Lost(value) })
	// from reports whether some lost value is among these, and takes those off the list.
	from := func(values []string) bool {
		before := len(lost)
		lost = slices.DeleteFunc(lost, func(value string) bool { return slices.Contains(values, value) })
		return len(lost) < before
	}
	add := func(advice, command string) { remedies = append(remedies, structs.RemedyToFillIn(advice, command)) }
	volume := v.volume
	if volume.Deletion != nil && (s.kind == structs.StepDelete || s.kind == structs.StepCreate) && from(structs.SecretValues(secrets)) {
		add("Or give the secrets with the deletion", v.command("volume delete -secret KEY=VALUE"))
	}
	ofVolume := from(structs.SecretValues(volume.Spec))
	if origin := volume.Origin; from(structs.SecretValues(origin)) {
		add(fmt.Sprintf("Or apply class %q again, with its secrets and mount flags", origin.Name), "pannier volume class apply FILE")
	}
	if ofVolume && volume.Deletion != nil {
		remedies = append(remedies, structs.Remedy{Advice: "Or take back the deletion, so that the volume's spec can be given again.", Command: v.command("volume delete -when-unused -undo")})
	} else if ofVolume && volume.Created {
		add("Or give the volume's spec again, with its secrets and mount flags", "pannier volume create FILE")
	} else if ofVolume {
		add("Or give the volume's spec again, with its secrets and mount flags", "pannier volume register FILE")
	}
	if len(lost) > 0 {
		add("Or run the job that uses the volume again, with its mount flags, which replaces its allocations", "pannier job run FILE")
	}
	return remedies
}
