package structs

import (
	"math"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

func TestDecideGrowth(t *testing.T) {
	const mib, size = 1 << 20, 1000 << 20
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	type facts struct {
		Volume
		rule        GrowRule
		plugin      Plugin
		used, total int64
	}
	for name, c := range map[string]struct {
		change  func(*facts)
		size    int64
		stopped GrowStop
	}{
		"at the threshold":       {change: func(*facts) {}, size: 1250 * mib},
		"just below it":          {change: func(f *facts) { f.used-- }},
		"a threshold of its own": {change: func(f *facts) { f.rule.At = "81%" }},
		"a step that max cuts":   {change: func(f *facts) { f.rule.Max = 1100*mib + 1 }, size: 1100*mib + 1},
		"a step that is rounded": {change: func(f *facts) { f.Capacity++ }, size: 1251 * mib},
		"a step that would overflow": {size: math.MaxInt64, change: func(f *facts) {
			f.Capacity, f.used, f.total, f.rule = 1<<62, 1<<62, 1<<62, GrowRule{By: "1000%", Max: math.MaxInt64}
		}},
		"at max":               {change: func(f *facts) { f.rule.Max = size }, stopped: GrowAtMax},
		"max has been raised":  {change: func(f *facts) { f.Grown, f.used = &GrowRecord{Stopped: GrowAtMax}, 0 }},
		"in the cool-down":     {change: func(f *facts) { f.Grown = &GrowRecord{At: now.Add(time.Second - defaultGrowCooldown)} }},
		"after it":             {change: func(f *facts) { f.Grown = &GrowRecord{At: now.Add(-defaultGrowCooldown)} }, size: 1250 * mib},
		"being expanded":       {change: func(f *facts) { f.Growth = &Growth{Size: size} }},
		"being deleted":        {change: func(f *facts) { f.Deletion = &Deletion{} }},
		"held":                 {change: func(f *facts) { f.Hold = &Hold{Kind: HoldUse} }},
		"with no figures":      {change: func(f *facts) { f.used, f.total = 0, 0 }},
		"of unknown size":      {change: func(f *facts) { f.Capacity = 0 }, stopped: GrowUnmeasured},
		"on a larger disk":     {change: func(f *facts) { f.used, f.total = 2*size, 2*size }, stopped: GrowUnmeasured},
		"on a smaller disk":    {change: func(f *facts) { f.used, f.total = size/3, size/3 }, stopped: GrowUnmeasured},
		"a plugin that cannot": {change: func(f *facts) { f.plugin.Controller.Expand = false }, stopped: GrowCannotExpand},
		"a figure that did not follow": {stopped: GrowUnmeasured, change: func(f *facts) {
			f.Grown = &GrowRecord{FromSize: 900 * mib, FromTotal: f.total}
		}},
		"an expansion that was withdrawn": {size: 1250 * mib, change: func(f *facts) { f.Grown = &GrowRecord{FromSize: size, FromTotal: f.total} }},
		"a directory as large as its disk": {stopped: GrowUnmeasured, change: func(f *facts) {
			f.plugin.Provider, f.Context = BuiltInProvider, map[string]string{BuiltInKindKey: BuiltInDirectory}
		}},
	} {
		f := facts{Volume{Capacity: size}, GrowRule{Max: 2 * size}, Plugin{Controller: &ControllerInfo{Expand: true}}, 760 * mib, 950 * mib}
		c.change(&f)
		d := f.DecideGrowth(&f.rule, &f.plugin, f.used, f.total, now)
		test.Eq(t, c.size, d.Size, test.Sprint(name))
		test.Eq(t, c.stopped, d.Record.Stopped, test.Sprint(name))
	}
}

func TestBadGrowRulesNameTheirKey(t *testing.T) {
	must.NoError(t, (&GrowRule{Max: 1}).Validate())
	for rule, words := range map[GrowRule]string{
		{}: "max is required", {Max: 1, At: "80"}: "at is", {Max: 1, At: "100%"}: "at is", {Max: 1, At: "-5%"}: "at is",
		{Max: 1, By: "0%"}: "by is", {Max: 1, By: "1GiB"}: "by is", {Max: 1, Cooldown: -1}: "cooldown",
	} {
		must.ErrorContains(t, rule.Validate(), words)
	}
}

func TestASpecsGrowBlockNeedsAPluginThatExpands(t *testing.T) {
	v := &Volume{Spec: VolumeSpec{Grow: &GrowRule{Max: 1}}}
	_, err := (&Plugin{Controller: &ControllerInfo{}}).Allows(nil, v)
	must.ErrorContains(t, err, "cannot expand volumes")
	_, err = (&Plugin{Controller: &ControllerInfo{}, NodeInfo: &NodePluginInfo{Expand: true}}).Allows(nil, v)
	must.NoError(t, err)
}
