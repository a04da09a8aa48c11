package calendar

import (
	"slices"
	"time"
)

// Keep says which results stay: the Last ones, and the newest of each of the latest hours, days, weeks and months that have one.
// A time without results uses none of these up.
type Keep struct{ Last, Hourly, Daily, Weekly, Monthly int }

// DefaultKeep reaches back half a year.
var DefaultKeep = Keep{Last: 7, Daily: 7, Weekly: 4, Monthly: 6}

// period names one hour, day, week or month.
type period struct{ year, part int }

// Kept says of each time whether it stays. The newest always does, whatever the order. Days are those of the zone, and weeks start on Monday.
func (k Keep) Kept(times []time.Time, zone *time.Location) []bool {
	kept, newestFirst := make([]bool, len(times)), make([]int, len(times))
	for i := range times {
		newestFirst[i] = i
	}
	slices.SortStableFunc(newestFirst, func(a, b int) int { return times[b].Compare(times[a]) })
	for _, i := range newestFirst[:min(max(k.Last, 1), len(times))] {
		kept[i] = true
	}
	oneOfEach := func(count int, periodOf func(time.Time) period) {
		seen := map[period]bool{}
		for _, i := range newestFirst {
			if p := periodOf(times[i].In(zone)); len(seen) < count && !seen[p] {
				seen[p], kept[i] = true, true
			}
		}
	}
	oneOfEach(k.Hourly, func(t time.Time) period { return period{part: int(t.Unix()/60) - t.Minute()} })
	oneOfEach(k.Daily, func(t time.Time) period { return period{t.Year(), t.YearDay()} })
	oneOfEach(k.Weekly, func(t time.Time) (p period) { p.year, p.part = t.ISOWeek(); return p })
	oneOfEach(k.Monthly, func(t time.Time) period { return period{t.Year(), int(t.Month())} })
	return kept
}
