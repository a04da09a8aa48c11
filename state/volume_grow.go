package state

import (
	"fmt"
	"iter"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// GrowRule returns the grow block that applies to the volume: its spec's, or else that of a job that holds it. It is nil if there is none.
func (s *Snapshot) GrowRule(v *structs.Volume) *structs.GrowRule {
	if v.Spec.Grow != nil {
		return v.Spec.Grow
	}
	for claim := range s.Claims(v.Key()) {
		if alloc := s.Alloc(claim.Alloc); alloc != nil && claim.State == structs.ClaimTaken {
			if block := alloc.Group().Volume(claim.Block); block != nil && block.Grow != nil {
				return block.Grow
			}
		}
	}
	return nil
}

// NotGrowing lists the volumes whose grow block can do nothing for them.
func (s *Snapshot) NotGrowing() iter.Seq[*structs.Volume] {
	return filter(volumes.list(s, "not-growing", key{}), func(v *structs.Volume) bool { return s.GrowRule(v) != nil })
}

// CheckGrowBlocks refuses a job that has one for a plugin which is known not to expand volumes.
func (s *Snapshot) CheckGrowBlocks(job *workload.Job) error {
	for _, group := range job.Groups {
		for _, block := range group.Volumes {
			if block.Grow == nil {
				continue
			}
			if err := s.pluginFor(job.Namespace, block).AllowsGrowing(); errs.ClassOf(err) == errs.Invalid {
				return fmt.Errorf("group %q: volume %q: grow: %w", group.Name, block.Name, err)
			}
		}
	}
	return nil
}

// pluginFor returns the plugin of the block's first volume, or nil if that is not known yet.
func (s *Snapshot) pluginFor(namespace string, block *workload.VolumeRequest) *structs.Plugin {
	if v := s.Source(structs.VolumeKey{Namespace: namespace, ID: block.SourceFor(0, "")}); v != nil {
		return s.Plugin(v.Plugin)
	}
	if block.Provision != nil {
		if class := s.ProvisionClass(block.Provision); class != nil {
			return s.Plugin(class.Settings.Plugin)
		}
	}
	return nil
}

// GrowVolume is a measurement of a volume, on which its grow block acts.
type GrowVolume struct {
	Volume structs.VolumeKey
	// Used and Total are in bytes.
	Used, Total int64
}

// Matters reports whether the command would change anything.
func (c *GrowVolume) Matters(s *Snapshot, now time.Time) bool {
	v := s.Volume(c.Volume)
	return v != nil && c.decide(s, v, now).Changes(v)
}

func (c *GrowVolume) decide(s *Snapshot, v *structs.Volume, now time.Time) structs.GrowDecision {
	return v.DecideGrowth(s.GrowRule(v), s.Plugin(v.Plugin), c.Used, c.Total, now)
}

func (c *GrowVolume) apply(tx *txn) error {
	v, err := tx.NeedVolume(c.Volume)
	if err != nil {
		return err
	}
	d := c.decide(&tx.Snapshot, v, tx.now)
	if !d.Changes(v) {
		return nil
	}
	next, err := v.WithGrowth(d, tx.now)
	if err != nil {
		return err
	}
	tx.putVolume(next)
	used := fmt.Sprintf("%s of %s is used", structs.FormatSize(c.Used), structs.FormatSize(c.Total))
	switch {
	case d.Size > 0:
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventGrowing, Detail: "to " + structs.FormatSize(d.Size) + ", as " + used})
	case d.Record.Stopped != "":
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventNotGrowing, Detail: d.Record.Stopped.Describe() + "; " + used})
	}
	return nil
}
