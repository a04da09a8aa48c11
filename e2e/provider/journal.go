//go:build linux

package provider

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const journalFile = "journal"

// A WritePeriod is the time from one writer process's first line in a journal to its last.
type WritePeriod struct {
	// Alloc is the writer's allocation. A restarted task has a new period.
	Alloc, Node string
	First, Last time.Time

	process int64
}

// WritePeriods reads the journal of a directory volume, oldest writer first.
func (p *Provider) WritePeriods(volume string) []WritePeriod { return ReadJournal(p.Folder(volume)) }

// ReadJournal is WritePeriods for any folder.
func ReadJournal(folder string) []WritePeriod {
	text, _ := os.ReadFile(filepath.Join(folder, journalFile)) // absent means no writer yet
	var periods []WritePeriod
	for line := range strings.Lines(string(text)) {
		var (
			s     WritePeriod
			nanos int64
		)
		if _, err := fmt.Sscan(line, &s.process, &s.Alloc, &s.Node, &nanos); err != nil || !strings.HasSuffix(line, "\n") {
			continue
		}
		s.First, s.Last = time.Unix(0, nanos), time.Unix(0, nanos)
		if i := slices.IndexFunc(periods, func(known WritePeriod) bool { return known.process == s.process }); i >= 0 {
			periods[i].Last = s.Last
		} else {
			periods = append(periods, s)
		}
	}
	return periods
}

// overlapIn describes the first two writers that ran at the same time, if any did.
func overlapIn(periods []WritePeriod) string {
	for i, later := range periods {
		for _, earlier := range periods[:i] {
			if earlier.Last.After(later.First) {
				return fmt.Sprintf("%s still wrote after %s began", earlier.Node, later.Node)
			}
		}
	}
	return ""
}
