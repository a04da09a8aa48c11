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

// A Stint is the time from one writer process's first line in a journal to its last.
type Stint struct {
	// Alloc is the writer's allocation. A restarted task has a new stint.
	Alloc, Node string
	First, Last time.Time

	process int64
}

// Stints reads the journal of a directory volume, oldest writer first.
func (p *Provider) Stints(volume string) []Stint { return ReadJournal(p.Folder(volume)) }

// ReadJournal is Stints for any folder.
func ReadJournal(folder string) []Stint {
	text, _ := os.ReadFile(filepath.Join(folder, journalFile)) // absent means no writer yet
	var stints []Stint
	for line := range strings.Lines(string(text)) {
		var (
			s     Stint
			nanos int64
		)
		if _, err := fmt.Sscan(line, &s.process, &s.Alloc, &s.Node, &nanos); err != nil || !strings.HasSuffix(line, "\n") {
			continue
		}
		s.First, s.Last = time.Unix(0, nanos), time.Unix(0, nanos)
		if i := slices.IndexFunc(stints, func(known Stint) bool { return known.process == s.process }); i >= 0 {
			stints[i].Last = s.Last
		} else {
			stints = append(stints, s)
		}
	}
	return stints
}

// overlapIn describes the first two writers that ran at the same time, if any did.
func overlapIn(stints []Stint) string {
	for i, later := range stints {
		for _, earlier := range stints[:i] {
			if earlier.Last.After(later.First) {
				return fmt.Sprintf("%s still wrote after %s began", earlier.Node, later.Node)
			}
		}
	}
	return ""
}
