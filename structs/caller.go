package structs

// Caller is how far a request's token reaches beyond its own namespace. The zero
// value is an operator: a management token, a cluster with no ACLs, or the scheduler.
type Caller struct {
	Tenant bool
	// Adopts is true if a tenant may take disks and snapshots that the cluster has never known.
	Adopts bool
	// EditsClasses is true if a tenant may write classes, and so can send their credentials anywhere.
	EditsClasses bool
}

// MayAdopt reports whether the caller may take what the cluster has never known.
func (c Caller) MayAdopt() bool { return !c.Tenant || c.Adopts }

// MaySteer reports whether the caller may say where a class's credentials are sent.
func (c Caller) MaySteer() bool { return !c.Tenant || c.EditsClasses }
