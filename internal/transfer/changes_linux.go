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
// may have altered its copy since. parts is nil unless the known one is of a snapshot. What frees room comes first.
func changesOf(known, found listing, exact bool, parts *difference) []fileChange {
	gone, renamed := map[string]bool{}, map[identity]string{}
	for name, was := range known {
		if _, kept := found[name]; !kept && was.isFile() {
			if gone[name] = true; exact && was.links == 1 {
				renamed[was.identity] = name
			}
		}
	}
	var folders, shrunk, others, links []fileChange
	names := slices.Sorted(maps.Keys(found))
	linked := linkedNames(known, found, names)
	for _, name := range names {
		now := found[name]
		was, had := known[name]
		if now.isFolder() && name != "." && (!exact || !was.isFolder()) {
			folders = append(folders, fileChange{change: change{Path: name, Kind: changeFolder}})
		}
		group := linked[now.identity]
		if !now.isFile() || len(group) > 0 && group[0] != name {
			continue
		}
		c := fileChange{change: change{Path: name, Size: now.size, Modified: timeOf(now.modified)}}
		if old := renamed[now.identity]; !had && old != "" && now.links == 1 && known[path.Dir(name)].isFolder() {
			c.Was, was, had = old, known[old], true
			delete(gone, old)
		}
		if exact && parts != nil && had && was.identity == now.identity && was.links == 1 && now.links == 1 && !below(name, parts.renamed) && !below(c.Was, parts.renamed) {
			c.Patched, c.OldSize, c.spans = true, was.size, slices.Concat(parts.written[name], parts.written[c.Was])
		}
		differs := func(name string) bool { return !known[name].settled || !known[name].sameAs(found[name]) }
		switch {
		case had && c.Was == "" && was.sameAs(now) && (was.settled || c.Patched) && len(c.spans) == 0 && !slices.ContainsFunc(group, differs):
			continue
		case now.size < was.size:
			shrunk = append(shrunk, c)
		default:
			others = append(others, c)
		}
		// The copy is brought up to date under one name, and then gets the others back.
		for _, other := range group[min(1, len(group)):] {
			gone[other], links = true, append(links, fileChange{change: change{Path: other, Kind: changeLink, Was: name}})
		}
	}
	var removals []fileChange
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		removals = append(removals, fileChange{change: change{Path: name, Kind: changeGone}})
	}
	return slices.Concat(removals, folders, shrunk, others, links)
}

// linkedNames lists the names of each file that has several, beginning with one that the receiver has, if any.
func linkedNames(known, found listing, names []string) map[identity][]string {
	linked := map[identity][]string{}
	for _, name := range names {
		if now := found[name]; now.isFile() && now.links > 1 {
			group := append(linked[now.identity], name)
			if known[name].identity == now.identity && known[group[0]].identity != now.identity {
				group[0], group[len(group)-1] = name, group[0]
			}
			linked[now.identity] = group
		}
	}
	return linked
}
