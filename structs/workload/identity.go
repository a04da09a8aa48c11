package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// The identities that have a meaning of their own.
const (
	// DefaultIdentity is the one that the cluster's API takes, by its OwnAudience.
	DefaultIdentity, OwnAudience = "default", "nomadproject.io"
	// VaultIdentity is the one with which a task logs in to Vault.
	VaultIdentity = "vault_default"
)

// ChangeMode says what happens to a running task when something that it was given changes.
type ChangeMode string

// The modes.
const (
	ChangeNoop    ChangeMode = "noop"
	ChangeRestart ChangeMode = "restart"
	ChangeSignal  ChangeMode = "signal"
	ChangeScript  ChangeMode = "script"
)

func validateChange(mode ChangeMode, signal string, more ...ChangeMode) error {
	if mode == ChangeSignal {
		return structs.Required(ValidateSignal, "change_signal", signal)
	}
	return oneOf("change_mode", cmp.Or(mode, ChangeNoop), append(more, ChangeNoop, ChangeRestart, ChangeSignal)...)
}

// Identity is a signed token that says which task bears it.
type Identity struct {
	Name     string
	Audience []string
	// TTL is zero for a token that does not expire.
	TTL          time.Duration
	Env, File    bool
	Filepath     string
	ChangeMode   ChangeMode
	ChangeSignal string
}

// IsGiven reports whether the task gets the token itself.
func (i Identity) IsGiven() bool { return i.Env || i.File }

// GivenIdentities returns those that are.
func (t *Task) GivenIdentities() []Identity {
	return slices.DeleteFunc(slices.Clone(t.Identities), func(i Identity) bool { return !i.IsGiven() })
}

const minIdentityTTL = 10 * time.Second

func (i Identity) validate() error {
	switch {
	case i.TTL != 0 && i.TTL < minIdentityTTL:
		return errs.InvalidKey("ttl", "ttl is %s; it must be at least %s", i.TTL, minIdentityTTL)
	case i.IsGiven() && i.Name != DefaultIdentity && i.Name != VaultIdentity && len(i.Audience) == 0:
		return errs.InvalidKey("aud", "aud is required")
	case i.Name == DefaultIdentity && len(i.Audience) > 0 && !slices.Equal(i.Audience, []string{OwnAudience}):
		return errs.InvalidKey("aud", "the default identity is for the cluster itself: give this one a name")
	case i.Filepath != "" && !i.File:
		return errs.InvalidKey("filepath", "filepath needs file = true")
	case i.Filepath != "":
		if _, err := tmpl.Destination(i.Filepath); err != nil {
			return errs.InvalidKey("filepath", "filepath %.140q names no file in the task's folder", i.Filepath)
		}
	}
	return cmp.Or(
		structs.Required(structs.ValidateID, "name", i.Name), countInRange("audiences", len(i.Audience), 0, maxBlocks),
		validateDuration("ttl", i.TTL), validateChange(i.ChangeMode, i.ChangeSignal),
	)
}

func validateIdentities(all []Identity) error {
	err := countInRange("identities", len(all), 0, maxBlocks)
	for n, identity := range all {
		at := errs.Key{Name: "identity", Nth: n + 1}
		if err = cmp.Or(err, errs.Under(at, fmt.Sprintf("identity %.140q: ", identity.Name), identity.validate())); err != nil {
			break
		}
		if slices.ContainsFunc(all[:n], func(other Identity) bool { return other.Name == identity.Name }) {
			return errs.Under(at, "", fmt.Errorf("identity %q is declared twice", identity.Name))
		}
	}
	return err
}

// Vault has a task logged in to Vault.
type Vault struct {
	// Role is empty for the node's default, or else Vault's.
	Role, Namespace      string
	Env, DisableFile     bool
	ChangeMode           ChangeMode
	ChangeSignal         string
	AllowTokenExpiration bool
}

func (v *Vault) validate() error {
	if v == nil {
		return nil
	}
	return cmp.Or(structs.Optional(structs.ValidateName, "role", v.Role), structs.Optional(structs.ValidateName, "namespace", v.Namespace), validateChange(v.ChangeMode, v.ChangeSignal))
}

// Bearer returns one of the allocation's tasks as ACLs know it.
func (a *Allocation) Bearer(task string) acl.Task {
	t := acl.Task{Workload: acl.Workload{Namespace: a.Namespace, JobID: a.Job.RootID(), Group: a.GroupName, Task: task}}
	for _, group := range a.Job.Groups {
		t.Groups = append(t.Groups, group.Name)
	}
	for _, other := range a.Group().Tasks {
		t.Tasks = append(t.Tasks, other.Name)
	}
	return t
}
