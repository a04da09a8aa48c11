// Package calendar says when a recurring task is due, and which of its results to keep. It reads no clock.
//
// Its answers depend on the machine's time zone database, so they go into a command, and are never worked out as one is applied.
package calendar

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for a machine that has none; it is read-only data, which costs no memory until it is used

	"github.com/hashicorp/cronexpr"

	"github.com/pannier-io/pannier/structs/errs"
)

const maxLength = 256

// A Schedule is a cron expression in a time zone. It is for one goroutine.
type Schedule struct {
	cron *cronexpr.Expression
	zone *time.Location
}

// Parse reads five fields, seven that start with the second and end with * for the year, or a name such as @daily. The schedule never ends.
func Parse(text string, zone *time.Location) (*Schedule, error) {
	switch fields := strings.Fields(text); {
	case len(fields) == 6:
		// Programs disagree on whether a sixth is the second or the year.
		return nil, invalid(text, wantFields)
	case len(fields) == 7 && fields[6] != "*":
		return nil, invalid(text, "must have * for the year, or it would come to an end")
	}
	s, err := ParseAsNomad(text, zone)
	if err == nil && s.cron.Next(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, invalid(text, "names a day that never comes")
	}
	return s, err
}

const wantFields = `must have five fields, such as "30 2 * * *", or be one of @hourly, @daily, @weekly, @monthly and @yearly`

func invalid(text, why string) error { return errs.Errorf(errs.Invalid, "%.140q %s", text, why) }

// ParseAsNomad also takes a sixth field for the year, and a schedule that ends or never comes.
func ParseAsNomad(text string, zone *time.Location) (*Schedule, error) {
	fields := strings.Fields(strings.ToLower(text))
	if len(fields) == 6 {
		fields = slices.Insert(fields, 0, "0")
	}
	switch {
	case len(text) > maxLength:
		return nil, invalid(text, "is too long")
	case len(fields) == 1 && strings.HasPrefix(fields[0], "@"):
	case len(fields) != 5 && len(fields) != 7 || strings.Contains(text, "@"):
		return nil, invalid(text, wantFields)
	case !mendRanges(fields):
		return nil, invalid(text, `has a range that runs backwards: write it as two, such as "22-23,0-2"`)
	}
	cron, err := cronexpr.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, invalid(text, "is not a cron expression: "+errs.Shorten(err.Error(), maxLength))
	}
	return &Schedule{cron, zone}, nil
}

// mendRanges works around cronexpr, which takes a range that runs backwards for empty, and leaves Sunday out of one that
// ends on it. It adds those Sundays, and reports whether every other range runs forwards.
func mendRanges(fields []string) bool {
	weekdays := len(fields) - 1 - len(fields)/7
	for i, field := range fields {
		for entry := range strings.SplitSeq(field, ",") {
			span, stepText, _ := strings.Cut(entry, "/")
			firstText, lastText, isRange := strings.Cut(span, "-")
			switch first, last := number(firstText), number(lastText); {
			case !isRange:
			case i == weekdays && last%7 == 0 && first > 0:
				if (7-first)%max(number(stepText), 1) == 0 {
					fields[i] += ",0"
				}
			case first > last:
				return false
			}
		}
	}
	return true
}

// number reads a number, a month or a weekday. cronexpr refuses whatever else it is given.
func number(text string) int {
	for _, names := range []string{"sun mon tue wed thu fri sat", "--- jan feb mar apr may jun jul aug sep oct nov dec"} {
		if i := slices.IndexFunc(strings.Fields(names), func(name string) bool { return strings.HasPrefix(text, name) }); i >= 0 {
			return i
		}
	}
	n, _ := strconv.Atoi(text)
	return n
}

// zoneName leaves out what only some machines have, such as posix/UTC and localtime.
var zoneName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}$`) })

// Zone returns the zone with that IANA name, and UTC for "".
func Zone(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	if name != "Local" && zoneName().MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, errs.Errorf(errs.Invalid, `%.140q is not a time zone such as "Europe/Berlin"`, name)
}

// Never is the next time of a schedule that has none.
var Never = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// Next returns the first time after the one given, in UTC. A time of day that the clocks skip is due as they
// change. One that they repeat is due once, unless the schedule is an hourly one, which goes by the time that passes.
func (s *Schedule) Next(after time.Time) time.Time {
	for from := after.UTC().Truncate(time.Second).Add(time.Second); ; {
		start, end, offset := s.spanOf(from)
		wall := s.cron.Next(from.Add(offset - time.Second))
		if wall.IsZero() {
			return Never
		}
		switch at := wall.Add(-offset); {
		case at.Before(end):
			repeatedUntil := start.Add(s.offsetAt(start.Add(-time.Second)) - offset)
			if !at.Before(repeatedUntil) || s.hourlyAround(wall) {
				return at
			}
			from = at.Add(time.Second)
		case wall.Before(end.Add(s.offsetAt(end))):
			return end
		default:
			from = end
		}
	}
}

// spanOf returns, in UTC, a span around the time in which the zone's offset stays the same.
func (s *Schedule) spanOf(t time.Time) (start, end time.Time, offset time.Duration) {
	switch start, end = t.In(s.zone).ZoneBounds(); {
	case end.IsZero():
		end = Never
	case !end.After(t):
		end = t.Add(time.Hour) // ZoneBounds takes a leap year for one of 365 days
	}
	return start.UTC(), end.UTC(), s.offsetAt(t)
}

func (s *Schedule) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// hourlyAround takes a reading of the zone's clocks, written as a time in UTC.
func (s *Schedule) hourlyAround(wall time.Time) bool {
	due := func(t time.Time) bool { return s.cron.Next(t.Add(-time.Second)).Equal(t) }
	return due(wall.Add(-time.Hour)) && due(wall.Add(time.Hour))
}
