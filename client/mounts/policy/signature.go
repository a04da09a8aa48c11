package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// MountTable is the mounts of one namespace, oldest first.
type MountTable []*mountinfo.Info

// Origin is what a mount shows: a folder or file of one file system.
type Origin struct {
	Major, Minor int
	Root         string
	// Kind, if known, tells the file system from a later one that the kernel gives the same number.
	Kind string
}

func originOf(mount *mountinfo.Info) Origin {
	root := strings.TrimSuffix(mount.Root, "//deleted")
	// The shares of one NFS server can have one device, and only the source tells them apart.
	if _, exported, ok := strings.Cut(mount.Source, ":/"); ok && strings.HasPrefix(mount.FSType, "nfs") {
		root = "/" + strings.Trim(exported, "/")
	}
	kind := mount.FSType
	// Other types may be mounted again under another source.
	if kind == "tmpfs" || strings.HasPrefix(kind, "fuse") {
		kind += " " + mount.Source
	}
	return Origin{Major: mount.Major, Minor: mount.Minor, Root: root, Kind: kind}
}

// shownBy is false for a mount of a folder above, such as the disk that holds a directory volume.
func (o Origin) shownBy(mount *mountinfo.Info) bool {
	if mount.Major != o.Major || mount.Minor != o.Minor {
		return false
	}
	shown := originOf(mount)
	return within(o.Root, shown.Root) && (o.Kind == "" || o.Kind == shown.Kind)
}

func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// Signature is how the kernel knows a volume. It is recorded, since nothing else
// tells which mounts are of the volume once the claim's own are gone.
type Signature struct {
	// Boot names the run of the kernel to which the device numbers belong.
	Boot    string
	Origins []Origin
	// Earlier are the paths that showed the volume before it was first mounted: the
	// machine's own mount of a share, or the one that a plugin binds from.
	Earlier []string
	// Plugins are other paths that the plugin mounted, and may keep until it unstages.
	Plugins []string
	// Nested is true if the volume came with mounts inside it.
	Nested bool
}

// claimPaths are the places of a claim's mounts.
type claimPaths struct {
	staging, target string
	// own is the end of target, by which it is known wherever a copy of it shows.
	own string
}

func (p claimPaths) hold(mount *mountinfo.Info) bool {
	return within(p.staging, mount.Mountpoint) || within(p.target, mount.Mountpoint)
}

// These match what NewRecord makes, in any agent's folder and in any plugin's view of it.
var (
	anyTarget  = regexp.MustCompile(`/per-alloc/[^/]+/[^/]+/r[ow]-(file-system|block-device)-[a-z-]+(/|$)`)
	anyStaging = regexp.MustCompile(`/staging/[^/]+/[^/]+/r[ow]-(file-system|block-device)-[a-z0-9-]+(/|$)`)
)

// newSignature works out a signature from the tables before and after the plugin's calls.
// device is what else shows a block volume. known is what an earlier mount found, if any.
func newSignature(before, after MountTable, paths claimPaths, device []Origin, known *Signature) Signature {
	s := Signature{Origins: slices.Clone(device)}
	for _, mount := range after {
		// What is mounted inside the volume is something else.
		inside := func(outer *mountinfo.Info) bool {
			return paths.hold(outer) && outer.Mountpoint != mount.Mountpoint && within(outer.Mountpoint, mount.Mountpoint)
		}
		switch {
		case !paths.hold(mount):
		case slices.ContainsFunc(after, inside):
			s.Nested = true
		case !slices.Contains(s.Origins, originOf(mount)):
			s.Origins = append(s.Origins, originOf(mount))
		}
	}
	if known != nil {
		s.Earlier, s.Plugins = known.Earlier, slices.Clone(known.Plugins)
	}
	existed, unclaimed := map[string]bool{}, known == nil
	for _, mount := range before {
		existed[mount.Mountpoint] = true
		if unclaimed = unclaimed && !paths.hold(mount); unclaimed && s.shownBy(mount) && !isClaims(mount) {
			s.Earlier = append(s.Earlier, mount.Mountpoint)
		}
	}
	for _, mount := range after {
		if !existed[mount.Mountpoint] && s.shownBy(mount) && !isClaims(mount) {
			s.Plugins = append(s.Plugins, mount.Mountpoint)
		}
	}
	return s
}

func (s *Signature) shownBy(mount *mountinfo.Info) bool {
	return slices.ContainsFunc(s.Origins, func(o Origin) bool { return o.shownBy(mount) })
}

func isClaims(mount *mountinfo.Info) bool {
	return anyTarget.MatchString(mount.Mountpoint) || anyStaging.MatchString(mount.Mountpoint)
}

// foreignMounts returns the mounts of the volume that no claim accounts for. It returns none
// while another claim has the same thing mounted, whether it is this agent's or that of
// another on the machine: they may be its tasks', and the last to leave answers for them.
func (s *Signature) foreignMounts(table MountTable, paths claimPaths) (foreign MountTable) {
	for _, o := range s.Origins {
		var found MountTable
		shared := false
		for _, mount := range table {
			switch path := mount.Mountpoint; {
			case !o.shownBy(mount), slices.Contains(s.Earlier, path), anyStaging.MatchString(path):
			case anyTarget.MatchString(path) && !strings.Contains(path+"/", "/"+paths.own+"/"):
				shared = true
			default:
				found = append(found, mount)
			}
		}
		if !shared {
			foreign = append(foreign, found...)
		}
	}
	return foreign
}

// usedBeyond reports whether what is mounted inside the volume may be another claim's, or the machine's own.
func (s *Signature) usedBeyond(table MountTable, paths claimPaths) bool {
	return s.Nested || len(s.Earlier) > 0 || slices.ContainsFunc(table, func(other *mountinfo.Info) bool {
		return s.shownBy(other) && isClaims(other) && !paths.hold(other)
	})
}

// Below returns the mounts inside a folder, in an order in which they can be unmounted.
func (t MountTable) Below(dir string) (inside MountTable) {
	for _, mount := range slices.Backward(t) {
		if mount.Mountpoint != dir && within(dir, mount.Mountpoint) {
			inside = append(inside, mount)
		}
	}
	return inside
}

// Topmost returns what is in sight at each mount point.
func (t MountTable) Topmost() map[string]*mountinfo.Info {
	topmost := make(map[string]*mountinfo.Info, len(t))
	for _, mount := range t {
		topmost[mount.Mountpoint] = mount
	}
	return topmost
}

// at returns the topmost mount at a path, or nil.
func (t MountTable) at(path string) *mountinfo.Info {
	for _, mount := range slices.Backward(t) {
		if mount.Mountpoint == path {
			return mount
		}
	}
	return nil
}
