package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// startPatience is how long a backup waits for a volume that is changing hands.
	startPatience = 2 * time.Minute
	// maxPaused bounds the writers that one backup holds still.
	maxPaused = 64
)

// backupPlan is what a backup settles on as it begins.
type backupPlan struct {
	*Snapshot
	backup  structs.Backup
	volumes []*structs.Volume
	// users hold one of the volumes, in the order in which they were found.
	users []*workload.Allocation
	// unclear is what keeps it from being known who writes.
	unclear string
}

// planBackup is the step of a waiting backup: it finds the volumes and all their writers, and picks a method.
func (s *Snapshot) planBackup(b *structs.Backup, now time.Time) BackupStep {
	p := &backupPlan{Snapshot: s, backup: *b.In(structs.BackupPreparing, now)}
	p.backup.Parts, p.backup.Manifest.Volumes = nil, nil
	for _, part := range b.Parts {
		if why := p.addVolume(part.Source); why != "" {
			return failBackup("volume %q %s", part.Source, why)
		}
	}
	if why := cmp.Or(p.chooseMethod(), p.checkCopier()); why != "" && p.unclear == "" {
		return failBackup("%s", why)
	}
	if other := p.rival(); other != nil {
		return BackupStep{WaitsFor: "backup " + other.Key.Short() + ", which has the same volumes or tasks"}
	}
	if p.unclear != "" && b.Update != nil {
		return BackupStep{WaitsFor: p.unclear} // for as long as the update's healthy_deadline allows
	} else if p.unclear != "" {
		return awaitUntil(b.Since.Add(startPatience), now, p.unclear)
	}
	p.backup.Manifest.Labels = map[string]string{structs.MethodLabel: string(p.backup.Method)}
	return BackupStep{To: structs.BackupPreparing, begun: &p.backup}
}

// addVolume finishes the sentence "The volume…" with why it cannot be backed up, or returns "".
func (p *backupPlan) addVolume(source string) string {
	v := p.Source(structs.VolumeKey{Namespace: p.backup.Key.Namespace, ID: source})
	switch {
	case v == nil:
		return "does not exist"
	case v.Deletion != nil:
		return "is being deleted"
	case v.Swapped().Role == structs.RoleFresh:
		return "is only a new disk for a restore, a verification or a move"
	case v.Owner != "":
		return "is the scratch volume of allocation " + v.Owner.Short()
	case v.Holds(structs.HoldUse) || v.Holds(structs.HoldCreate):
		return "waits for an operator, as `volume explain` says"
	case slices.Contains(p.volumes, v):
		return "is named twice"
	case p.NeedSecrets(v.Settings().Secrets, nil) != nil:
		return "has secrets whose key is lost"
	case v.Creation != nil:
		p.unclear = fmt.Sprintf("volume %q to be made", source)
	case v.Swapped().Closed:
		p.unclear = fmt.Sprintf("volume %q to be given its new disk", source)
	}
	if node := p.ReportWait(v).Report; node != nil {
		p.unclear = fmt.Sprintf("node %s to report its mounts, as the cluster's state was restored", node.ID.Short())
	}
	part := structs.BackupPart{Source: source, Volume: v.Spec.ID, Plugin: v.Plugin, ExternalID: v.ExternalID}
	part.Capability, part.MountOptions = p.usualMount(v, source)
	for claim := range p.Claims(v.Key()) {
		if why := p.addClaim(claim, &part); why != "" {
			return why
		}
	}
	p.volumes, p.backup.Parts = append(p.volumes, v), append(p.backup.Parts, part)
	p.backup.Manifest.Volumes = append(p.backup.Manifest.Volumes, v.ForManifest(part.Capability.AttachmentMode, part.MountOptions))
	return ""
}

// usualMount says how a volume that nothing uses is read, which is as its job would if that is known.
func (p *backupPlan) usualMount(v *structs.Volume, source string) (structs.Capability, structs.MountOptions) {
	slot := p.backup.Slot()
	if job := p.Job(structs.JobKey{Namespace: slot.Namespace, ID: slot.Job}); job != nil && job.Group(slot.Group) != nil {
		for _, request := range job.Group(slot.Group).LastingVolumes() {
			if request.SourceFor(slot.Index, "") == source && v.Supports(request.Capability) && (v.Steered || job.SteeringKey(request) == "") {
				return request.Capability, request.MountOptions
			}
		}
	}
	return v.SafestCapability(), structs.MountOptions{}
}

func (p *backupPlan) addClaim(claim *structs.Claim, part *structs.BackupPart) string {
	if structs.IsCopierJob(claim.Job) || claim.State == structs.ClaimWaiting {
		return ""
	}
	writes, alloc := !claim.Access.ReadOnly, p.Alloc(claim.Alloc)
	switch up := p.nodeIsUp(claim.Node); {
	case writes && claim.State == structs.ClaimTaken && !up:
		return "may be written by " + claim.Describe() + ", whose node is down"
	case writes && (claim.State != structs.ClaimTaken || alloc == nil):
		// Even after a forced unmount it may write, until the detach.
		p.unclear = fmt.Sprintf("volume %q to be given up by %s", part.Source, claim.Describe())
	case writes && alloc.Status != workload.AllocRunning:
		p.unclear = claim.Describe() + " to start"
	case claim.State != structs.ClaimTaken || alloc == nil || alloc.Status != workload.AllocRunning || !up:
	default:
		part.Capability, part.MountOptions = claim.Access.Capability, claim.MountOptions
		if !slices.Contains(p.users, alloc) {
			p.users = append(p.users, alloc)
		}
		if writes && !slices.ContainsFunc(p.backup.Pauses, func(pause structs.BackupPause) bool { return pause.Alloc == alloc.ID }) {
			policy := alloc.Group().BackupPolicy()
			p.backup.Pauses = append(p.backup.Pauses, structs.BackupPause{
				Alloc: alloc.ID, Node: alloc.Node, Limit: cmp.Or(p.backup.MaxPause, policy.MaxPause), Commands: len(policy.Before) + len(policy.After),
			})
		}
	}
	if len(p.backup.Pauses) > maxPaused {
		return fmt.Sprintf("has more writers than the %d that can be paused together", maxPaused)
	}
	return ""
}

func (s *Snapshot) nodeIsUp(id structs.NodeID) bool {
	node := s.Node(id)
	return node != nil && node.Status == structs.NodeReady
}

// chooseMethod returns why there is none, or "".
func (p *backupPlan) chooseMethod() string {
	b := &p.backup
	var keys []structs.VolumeKey
	var without *structs.Volume
	for _, v := range p.volumes {
		keys = append(keys, v.Key())
		switch plugin := p.Plugin(v.Plugin); {
		case plugin == nil || plugin.Controller == nil && plugin.Attaches():
			p.unclear = fmt.Sprintf("a controller of plugin %q", v.Plugin)
		case plugin.AllowsSnapshots() != nil || !plugin.Controller.CreateDelete:
			without = v
		}
	}
	if without == nil {
		return p.chooseSnapshots(keys)
	}
	if b.Repository == "" {
		return fmt.Sprintf("plugin %q cannot take snapshots of volume %q, so the backup needs a repository", without.Plugin, without.Spec.ID)
	}
	if len(p.users) == 0 {
		b.Method = structs.ByOnePass
		for _, k := range keys {
			if claim := firstOf(filter(p.Claims(k), func(c *structs.Claim) bool { return !structs.IsCopierJob(c.Job) })); claim != nil {
				p.unclear = cmp.Or(p.unclear, fmt.Sprintf("volume %q to be mounted or given up by %s", k.ID, claim.Describe()))
			}
		}
		return ""
	}
	b.Method = structs.ByTwoPasses
	for _, alloc := range p.users {
		lacks := func(k structs.VolumeKey) bool { return p.Claim(structs.ClaimKey{Volume: k, Alloc: alloc.ID}) == nil }
		if !slices.ContainsFunc(keys, lacks) && (b.Shares == "" || p.excludes(b.Shares)) {
			b.Shares = alloc.ID
		}
	}
	if b.Shares == "" {
		return fmt.Sprintf("plugin %q cannot take snapshots, and no one allocation has all the volumes mounted: back them up apart", without.Plugin)
	}
	return ""
}

func (p *backupPlan) chooseSnapshots(keys []structs.VolumeKey) string {
	b := &p.backup
	for _, v := range p.volumes {
		if firstOf(p.HealthyControllers(v.Plugin)) == nil {
			p.unclear = cmp.Or(p.unclear, fmt.Sprintf("a healthy controller of plugin %q", v.Plugin))
		}
	}
	if b.Method = structs.BySnapshots; b.Try == 0 && len(b.Pauses) > 0 && p.CanSnapshotTogether(keys) {
		b.Method = structs.ByGroupSnapshot
		for i := range b.Pauses {
			b.Pauses[i].Limit = structs.LongestPause
		}
	}
	return ""
}

// excludes reports whether the allocation's node cannot write to the backup's repository.
func (p *backupPlan) excludes(alloc structs.AllocID) bool {
	return p.RepositoryExcludes(p.Repository(p.backup.RepositoryKey()), p.Node(p.Alloc(alloc).Node)) != ""
}

// checkCopier returns why the data could not be copied, or "". Nobody is paused for a backup that is bound to fail.
func (p *backupPlan) checkCopier() string {
	r, order := p.Repository(p.backup.RepositoryKey()), p.copyOrder(&p.backup)
	if r == nil {
		return ""
	}
	_, noNode := p.nodeForCopier(order, r)
	if err := cmp.Or(noNode, p.NeedRepositorySecrets(r), order.Validate()); err != nil {
		return err.Error()
	}
	return ""
}

// rival returns a backup that has to take its instant first: a node gives an allocation one pause at a time.
func (p *backupPlan) rival() *structs.Backup {
	var keys []structs.VolumeKey
	for _, v := range p.volumes {
		keys = append(keys, v.Key())
	}
	for _, pause := range p.backup.Pauses {
		for claim := range p.AllocClaims(pause.Alloc) {
			keys = append(keys, claim.Volume)
		}
	}
	for _, k := range keys {
		if other := firstOf(p.busyBackups(k)); other != nil {
			return other
		}
	}
	return nil
}
