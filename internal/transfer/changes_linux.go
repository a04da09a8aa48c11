package transfer

import (
	"maps"
	"path"
	"slices"
)

// A fileChange is a change with the parts to send, if it is Patched.
type fileChange struct {
	change
	spans []span
}

// changesOf compares a scan with what the receiver is known to have. exact is false if an unfinished round
// may have altered its copy since. parts is nil unless both are of snapshots.
func changesOf(known, found listing, exact bool, parts *difference) (changes []fileChange) {
	gone := map[identity]string{}
	for name, was := range known {
		if _, kept := found[name]; exact && !kept && was.isFile() && was.links == 1 {
			gone[was.identity] = name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		now := found[name]
		was, had := known[name]
		if !now.isFile() {
			continue
		}
		c := fileChange{change: change{Path: name, Size: now.size, Modified: timeOf(now.modified)}}
		if old := gone[now.identity]; !had && old != "" && now.links == 1 && known[path.Dir(name)].isFolder() {
			c.Was, was, had = old, known[old], true
		}
		if exact && parts != nil && had && was.identity == now.identity && was.links == 1 && now.links == 1 && !below(name, parts.renamed) && !below(c.Was, parts.renamed) {
			c.Patched, c.OldSize, c.spans = true, was.size, slices.Concat(parts.written[name], parts.written[c.Was])
		}
		if unchanged := had && c.Was == "" && was.sameAs(now) && (was.settled || c.Patched) && len(c.spans) == 0; !unchanged {
			changes = append(changes, c)
		}
	}
	return changes
}
