package httpapi

import (
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// A permission is what a route needs of a token. The zero value is never met.
type permission struct {
	kind permissionKind
	// anyOf is for the kinds that concern a namespace.
	anyOf []acl.Capability
	// scope, if set, is needed at the level as well.
	scope acl.Scope
	level acl.Level
}

type permissionKind uint8

const (
	// kindPublic does not look at the token.
	kindPublic permissionKind = iota + 1
	// kindToken takes any token, or none if there is an anonymous policy. The handler shows only what it may see.
	kindToken
	kindManagement
	kindScope
	// kindNamed is about the namespace that the URL names.
	kindNamed
	// kindListed is too, but that may be *. The handler then keeps the rows that pass call.may.
	kindListed
	// kindOwn is about the namespace of the body or of the object, which the handler puts to call.may.
	kindOwn
)

var (
	public     = permission{kind: kindPublic}
	anyToken   = permission{kind: kindToken}
	management = permission{kind: kindManagement}
)

func named(anyOf ...acl.Capability) permission  { return permission{kind: kindNamed, anyOf: anyOf} }
func listed(anyOf ...acl.Capability) permission { return permission{kind: kindListed, anyOf: anyOf} }
func own(anyOf ...acl.Capability) permission    { return permission{kind: kindOwn, anyOf: anyOf} }

func scope(s acl.Scope, level acl.Level) permission { return permission{kind: kindScope}.and(s, level) }

func (p permission) and(s acl.Scope, level acl.Level) permission {
	p.scope, p.level = s, level
	return p
}

// metBy is the check before the handler runs. namespace is the one that the URL names.
func (p permission) metBy(rights *acl.ACL, namespace string) bool {
	if p.scope != "" && !rights.Has(p.scope, p.level) {
		return false
	}
	switch p.kind {
	case kindPublic, kindToken, kindScope:
		return true
	case kindManagement:
		return rights.IsManagement()
	case kindNamed, kindListed, kindOwn:
		if p.kind == kindOwn || p.kind == kindListed && namespace == api.AllNamespaces {
			return rights.AllowsSomewhere(p.anyOf...)
		}
		return rights.Allows(namespace, p.anyOf...)
	}
	return false
}

// String is for refusals and for the manual.
func (p permission) String() string {
	switch p.kind {
	case kindPublic:
		return "nothing"
	case kindToken:
		return "any token"
	case kindManagement:
		return "a management token"
	case kindScope:
		return fmt.Sprintf("%s:%s", p.scope, p.level)
	}
	names := make([]string, len(p.anyOf))
	for i, capability := range p.anyOf {
		names[i] = string(capability)
	}
	if p.scope != "" {
		return fmt.Sprintf("%s, and %s:%s", strings.Join(names, " or "), p.scope, p.level)
	}
	return strings.Join(names, " or ")
}

// denied starts as Nomad's message does, because tools look for those words.
func denied(format string, args ...any) error {
	return errs.Errorf(errs.Denied, "Permission denied: "+format, args...)
}

// may reports whether the route's capabilities are granted in the namespace.
func (c *call) may(namespace string) bool { return c.rights.Allows(namespace, c.route.needs.anyOf...) }

// require refuses the request unless one of the capabilities is granted in the namespace.
func (c *call) require(namespace string, anyOf ...acl.Capability) error {
	if !c.rights.Allows(namespace, anyOf...) {
		return denied("this needs %s in namespace %.140q", named(anyOf...), namespace)
	}
	return nil
}

func (c *call) readsJobs(namespace string) bool { return c.rights.Allows(namespace, acl.ReadJob) }

func (c *call) readsVolumes(namespace string) bool {
	return c.rights.Allows(namespace, readVolume...)
}

// Whoever may mount a volume, or read the jobs that do, may see it.
var (
	readVolume  = []acl.Capability{acl.ReadVolume, acl.MountVolume, acl.WriteVolume, acl.ReadJob}
	listVolumes = []acl.Capability{acl.ListVolume, acl.ReadVolume, acl.MountVolume, acl.WriteVolume, acl.ListJobs}
)
