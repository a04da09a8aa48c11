package structs

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// GrowRule is a grow block: when and how far a volume is expanded as it fills.
type GrowRule struct {
	// At and By are percentages, as they were written. They and Cooldown are zero for their defaults.
	At, By   string
	Max      int64
	Cooldown time.Duration
}

const (
	defaultGrowAt       = "80%"
	defaultGrowBy       = "25%"
	defaultGrowCooldown = 5 * time.Minute
	// growUnit is what a new size is rounded up to.
	growUnit = 1 << 20
)

// WithDefaults returns the rule with every key given.
func (r GrowRule) WithDefaults() GrowRule {
	return GrowRule{At: cmp.Or(r.At, defaultGrowAt), By: cmp.Or(r.By, defaultGrowBy), Max: r.Max, Cooldown: cmp.Or(r.Cooldown, defaultGrowCooldown)}
}

// Validate takes nil for no rule.
func (r *GrowRule) Validate() error {
	if r == nil {
		return nil
	}
	switch full := r.WithDefaults(); {
	case percent(full.At) < 1 || percent(full.At) > 99:
		return errs.InvalidKey("at", `at is %.140q; write a whole percentage from "1%%" to "99%%"`, r.At)
	case percent(full.By) < 1 || percent(full.By) > 1000:
		return errs.InvalidKey("by", `by is %.140q; write a whole percentage from "1%%" to "1000%%"`, r.By)
	case r.Max <= 0:
		return errs.InvalidKey("max", "max is required, and must be above zero")
	case r.Cooldown < 0:
		return errs.InvalidKey("cooldown", "cooldown cannot be negative")
	}
	return nil
}

// percent returns zero for text that is no percentage.
func percent(text string) int64 {
	digits, marked := strings.CutSuffix(text, "%")
	if number, err := strconv.ParseInt(digits, 10, 16); marked && err == nil {
		return number
	}
	return 0
}

// String takes nil for no rule, and returns "" for that.
func (r *GrowRule) String() string {
	if r == nil {
		return ""
	}
	full := r.WithDefaults()
	return fmt.Sprintf("at %s by %s up to %s (%d bytes) every %s at most", full.At, full.By, FormatSize(r.Max), r.Max, full.Cooldown)
}

// GrowStop says why a rule will not expand its volume, however full that gets. The names are stored and shown.
type GrowStop string

// The reasons.
const (
	GrowAtMax        GrowStop = "max"
	GrowUnmeasured   GrowStop = "usage"
	GrowCannotExpand GrowStop = "plugin"
)

// Describe words the reason, or returns "" for none.
func (s GrowStop) Describe() string {
	return map[GrowStop]string{
		GrowAtMax:        "it has reached the max of its grow block",
		GrowUnmeasured:   "the usage that its plugin reports is not the volume's own",
		GrowCannotExpand: "its plugin cannot expand volumes",
	}[s]
}

// GrowRecord is what a rule has done to a volume.
type GrowRecord struct {
	// At is when it last asked for more. The volume then had FromSize, and its file system FromTotal.
	At                  time.Time
	FromSize, FromTotal int64
	Stopped             GrowStop
}

// GrowDecision is what follows from one measurement.
type GrowDecision struct {
	// Size is zero unless the volume is to be expanded.
	Size   int64
	Record GrowRecord
}

// Changes reports whether the decision leaves the volume other than it is.
func (d GrowDecision) Changes(v *Volume) bool { return d.Size > 0 || d.Record != v.GrowRecord() }

// GrowRecord returns the zero record for a volume that no rule has touched.
func (v *Volume) GrowRecord() GrowRecord {
	if v.Grown == nil {
		return GrowRecord{}
	}
	return *v.Grown
}

// DecideGrowth is the whole policy of a grow block. The rule is nil if the volume has none.
func (v *Volume) DecideGrowth(rule *GrowRule, plugin *Plugin, used, total int64, now time.Time) GrowDecision {
	last := v.GrowRecord()
	stop := func(why GrowStop) GrowDecision {
		last.Stopped = why
		return GrowDecision{Record: last}
	}
	if rule == nil {
		return stop("")
	}
	r, size := rule.WithDefaults(), v.Size()
	switch {
	case v.Phase() != VolumeReady || v.Hold != nil || v.WantedSize() > 0 || total <= 0:
		return stop(last.Stopped)
	case size >= r.Max:
		return stop(GrowAtMax)
	case errs.ClassOf(plugin.AllowsGrowing()) == errs.Invalid:
		return stop(GrowCannotExpand)
	case now.Before(last.At.Add(r.Cooldown)):
		return stop("") // the measurement may be from before the expansion
	case !v.ownsFigure(plugin, total):
		return stop(GrowUnmeasured)
	case float64(used)*100 < float64(total)*float64(percent(r.At)):
		return stop("")
	}
	step := min(float64(size)*float64(percent(r.By))/100, float64(r.Max-size))
	want := r.Max
	if step+growUnit < float64(r.Max-size) {
		want = (size + max(int64(step), 1) + growUnit - 1) / growUnit * growUnit
	}
	return GrowDecision{Size: want, Record: GrowRecord{At: now, FromSize: size, FromTotal: total}}
}

// ownsFigure reports whether a file system of that total can be the volume's own. A plugin that keeps
// volumes as folders reports the disk or share that they lie on, which no expansion would relieve.
func (v *Volume) ownsFigure(plugin *Plugin, total int64) bool {
	size, last := v.Size(), v.GrowRecord()
	switch {
	case plugin.IsBuiltIn() && v.Context[BuiltInKindKey] == BuiltInDirectory:
		return false
	case total == last.FromTotal && size > last.FromSize:
		return false // it did not follow the last expansion
	}
	// A file system keeps a part of its disk for itself, and some providers round the size that they confirm.
	return total >= size/2 && total-size <= size/20
}

// WithGrowth returns the volume after the decision.
func (v *Volume) WithGrowth(d GrowDecision, now time.Time) (*Volume, error) {
	next := *v
	if next.Grown = &d.Record; d.Size == 0 {
		return &next, nil
	}
	return next.Resize(d.Size, now)
}
