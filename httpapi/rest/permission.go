package rest

import (
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// A Permission is what a route needs of a token. The zero value is never met.
type Permission struct {
	Kind permissionKind
	// AnyOf is for the kinds that concern a namespace.
	AnyOf []acl.Capability
	// Also, if set, is needed in the namespace that the URL names as well.
	Also acl.Capability
	// Scope, if set, is needed at the level as well.
	Scope acl.Scope
	Level acl.Level
}

type permissionKind uint8

const (
	// KindPublic does not look at the token.
	KindPublic permissionKind = iota + 1
	// KindToken takes any token, or none if there is an anonymous policy. The handler shows only what it may see.
	KindToken
	kindManagement
	kindScope
	kindNamed
	kindListed
	kindOwn
)

var (
	Public     = Permission{Kind: KindPublic}
	AnyToken   = Permission{Kind: KindToken}
	Management = Permission{Kind: kindManagement}
)

// Named needs one of the capabilities in the namespace that the URL names.
func Named(anyOf ...acl.Capability) Permission { return Permission{Kind: kindNamed, AnyOf: anyOf} }

// Listed is Named for a list, whose namespace may be *. The handler keeps the rows that pass Call.May.
func Listed(anyOf ...acl.Capability) Permission { return Permission{Kind: kindListed, AnyOf: anyOf} }

// Own needs one of the capabilities in the namespace of the body or of the object, which the handler puts to Call.May.
func Own(anyOf ...acl.Capability) Permission { return Permission{Kind: kindOwn, AnyOf: anyOf} }

// Scope needs a level on something that has no namespace.
func Scope(s acl.Scope, level acl.Level) Permission { return Permission{Kind: kindScope}.And(s, level) }

// With also needs the capability.
func (p Permission) With(also acl.Capability) Permission {
	p.Also = also
	return p
}

// And also needs the scope at the level.
func (p Permission) And(s acl.Scope, level acl.Level) Permission {
	p.Scope, p.Level = s, level
	return p
}

// MetBy is the check before the handler runs. namespace is the one that the URL names.
func (p Permission) MetBy(rights *acl.ACL, namespace string) bool {
	if p.Scope != "" && !rights.Has(p.Scope, p.Level) {
		return false
	}
	switch p.Kind {
	case KindPublic, KindToken, kindScope:
		return true
	case kindManagement:
		return rights.IsManagement()
	case kindNamed, kindListed, kindOwn:
		if p.Kind == kindOwn || p.Kind == kindListed && namespace == api.AllNamespaces {
			return rights.AllowsSomewhere(p.AnyOf...)
		}
		return rights.Allows(namespace, p.AnyOf...) && (p.Also == "" || rights.Allows(namespace, p.Also))
	}
	return false
}

// String is for refusals and for the manual.
func (p Permission) String() string {
	switch p.Kind {
	case KindPublic:
		return "nothing"
	case KindToken:
		return "any token"
	case kindManagement:
		return "a management token"
	case kindScope:
		return fmt.Sprintf("%s:%s", p.Scope, p.Level)
	}
	names := make([]string, len(p.AnyOf))
	for i, capability := range p.AnyOf {
		names[i] = string(capability)
	}
	text := strings.Join(names, " or ")
	if p.Also != "" {
		text += ", " + string(p.Also)
	}
	if p.Scope != "" {
		text += fmt.Sprintf(", and %s:%s", p.Scope, p.Level)
	}
	return text
}

// Denied starts as Nomad's message does, because tools look for those words.
func Denied(format string, args ...any) error {
	return errs.Errorf(errs.Denied, "Permission denied: "+format, args...)
}

// May reports whether the route's capabilities are granted in the namespace.
func (c *Call) May(namespace string) bool { return c.Rights.Allows(namespace, c.Needs.AnyOf...) }

// Require refuses the request unless one of the capabilities is granted in the namespace.
func (c *Call) Require(namespace string, anyOf ...acl.Capability) error {
	if !c.Rights.Allows(namespace, anyOf...) {
		return Denied("this needs %s in namespace %.140q", Named(anyOf...), namespace)
	}
	return nil
}

// Caller says how far a write in the namespace may reach beyond it.
func (c *Call) Caller(namespace string) structs.Caller {
	if c.Rights.IsManagement() {
		return structs.Caller{}
	}
	return structs.Caller{Tenant: true, Adopts: c.Rights.Allows(namespace, acl.AdoptVolume), EditsClasses: c.Rights.Has(acl.Operator, acl.Write)}
}

func (c *Call) ReadsJobs(namespace string) bool { return c.Rights.Allows(namespace, acl.ReadJob) }

func (c *Call) ReadsVolumes(namespace string) bool {
	return c.Rights.Allows(namespace, ReadVolume...)
}

// Whoever may mount a volume, or read the jobs that do, may see it.
var (
	ReadVolume  = []acl.Capability{acl.ReadVolume, acl.MountVolume, acl.WriteVolume, acl.ReadJob}
	ListVolumes = []acl.Capability{acl.ListVolume, acl.ReadVolume, acl.MountVolume, acl.WriteVolume, acl.ListJobs}
)

// ReadBackup also lets those who take or restore backups see them.
var ReadBackup = []acl.Capability{acl.ReadBackup, acl.WriteBackup, acl.RestoreBackup}
