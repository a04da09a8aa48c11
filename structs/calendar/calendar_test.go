package calendar

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

const layout = "2006-01-02 15:04 -0700"

func at(t *testing.T, text string) time.Time {
	parsed, err := time.Parse(layout, text)
	must.NoError(t, err)
	return parsed
}

func schedule(t *testing.T, text, zoneName string) *Schedule {
	zone, err := Zone(zoneName)
	must.NoError(t, err)
	s, err := Parse(text, zone)
	must.NoError(t, err)
	return s
}

func TestSummerTimeLosesAndDoublesNoRun(t *testing.T) {
	for name, c := range map[string]struct {
		cron, zone string
		times      []string
	}{
		"a skipped time":   {"30 2 * * *", "Europe/Berlin", []string{"2027-03-27 02:30 +0100", "2027-03-28 03:00 +0200", "2027-03-29 02:30 +0200"}},
		"a repeated time":  {"30 2 * * *", "Europe/Berlin", []string{"2027-10-30 02:30 +0200", "2027-10-31 02:30 +0200", "2027-11-01 02:30 +0100"}},
		"in the west":      {"0 1,2 * * *", "America/New_York", []string{"2027-11-06 02:00 -0400", "2027-11-07 01:00 -0400", "2027-11-07 02:00 -0500"}},
		"hourly in spring": {"@hourly", "Europe/Berlin", []string{"2027-03-28 01:00 +0100", "2027-03-28 03:00 +0200", "2027-03-28 04:00 +0200"}},
		"hourly in autumn": {"@hourly", "Europe/Berlin", []string{"2027-10-31 01:00 +0200", "2027-10-31 02:00 +0200", "2027-10-31 02:00 +0100", "2027-10-31 03:00 +0100"}},
		"no midnight":      {"@daily", "America/Sao_Paulo", []string{"2018-11-03 00:00 -0300", "2018-11-04 01:00 -0200", "2018-11-05 00:00 -0200"}},
		"half an hour":     {"45 1 * * *", "Australia/Lord_Howe", []string{"2027-04-03 01:45 +1100", "2027-04-04 01:45 +1100", "2027-04-05 01:45 +1030"}},
		"across changes":   {"@yearly", "Europe/Berlin", []string{"2039-01-01 00:00 +0100", "2040-01-01 00:00 +0100", "2041-01-01 00:00 +0100"}},
		"a leap year ends": {"0 12 * * *", "Europe/Berlin", []string{"2040-12-30 12:00 +0100", "2040-12-31 12:00 +0100", "2041-01-01 12:00 +0100"}},
		"to Sunday":        {"0 3 * * Sat-Sun", "", []string{"2027-01-02 03:00 +0000", "2027-01-03 03:00 +0000", "2027-01-09 03:00 +0000"}},
		"to day 7":         {"0 0 3 * * 3-7/4 *", "", []string{"2026-12-30 03:00 +0000", "2027-01-03 03:00 +0000", "2027-01-06 03:00 +0000"}},
		"no zone":          {"0 0 29 2 *", "", []string{"2028-02-29 00:00 +0000", "2032-02-29 00:00 +0000"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, rng := schedule(t, c.cron, c.zone), rand.New(rand.NewPCG(1, 0))
			for i, want := range c.times[1:] {
				last := at(t, c.times[i])
				must.Eq(t, want, s.Next(last).In(s.zone).Format(layout))
				// Another leader may ask at any time in between.
				for range 200 {
					from := last.Add(time.Duration(rng.Int64N(int64(at(t, want).Sub(last)))))
					must.Eq(t, want, s.Next(from).In(s.zone).Format(layout), must.Sprint(from))
				}
			}
		})
	}
}

func TestBadSchedulesAndZonesAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "daily", "@reboot", "@daily 3", "@daily * * * *", "* * * *", "0 0 3 * * *", "0 0 3 * * * 2031", "* * * * * * * *", "60 * * * *", "0 0 30 2 *",
		"*/0 * * * *", "5-1 * * * *", "0 22-2 * * *", "0 0 * 1,nov-feb *", "0 0 * * 6-1/2x", ", * * * *", strings.Repeat("1,", 200) + "1 * * * *",
	} {
		_, err := Parse(text, time.UTC)
		must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprintf("%q", text))
	}
	for _, name := range []string{"Local", "localtime", "posix/UTC", "Mars/Olympus", "../UTC", "/UTC", "Europe", "+02:00"} {
		_, err := Zone(name)
		must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprint(name))
	}
}

func FuzzSchedule(f *testing.F) {
	for _, text := range []string{"*/5 1-3 L * 5#2", "0 0 0 LW * * *", "@weekly", "1-5/9 * 15W * 5L"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		zone, _ := Zone("Europe/Berlin")
		if s, err := Parse(text, zone); err == nil {
			from := at(t, "2027-10-31 02:10 +0200")
			must.True(t, s.Next(from).After(from))
		}
	})
}

func TestKeepThinsOutAndSparesTheNewest(t *testing.T) {
	berlin, err := Zone("Europe/Berlin")
	must.NoError(t, err)
	texts := []string{
		"2027-01-10 09:00 +0100", "2027-01-31 23:30 +0100", "2027-02-01 00:30 +0100", "2027-02-07 12:00 +0100",
		"2027-02-09 10:40 +0100", "2027-02-08 12:00 +0100", "2027-02-09 09:10 +0100", "2027-02-09 10:10 +0100",
	}
	var times []time.Time
	for _, text := range texts {
		times = append(times, at(t, text))
	}
	for keep, want := range map[Keep]string{
		{}:                    "....x...",
		{Last: 3}:             "....x.xx",
		{Last: 99}:            "xxxxxxxx",
		{Hourly: 2}:           "....x.x.",
		{Daily: 5}:            ".xxxxx..",
		{Weekly: 3}:           ".x.xx...",
		{Monthly: 12}:         ".x..x...",
		{Last: 2, Monthly: 2}: ".x..x..x",
	} {
		got := ""
		for _, kept := range keep.Kept(times, berlin) {
			got += map[bool]string{true: "x", false: "."}[kept]
		}
		must.Eq(t, want, got, must.Sprintf("%+v", keep))
	}
	must.SliceEmpty(t, DefaultKeep.Kept(nil, berlin))
}
