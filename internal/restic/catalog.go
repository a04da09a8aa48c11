package restic

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// The tags of Pannier's snapshots. They are kept in repositories, so none ever changes.
const (
	tagOurs     = "pannier"
	tagManifest = "pannier-manifest"
	// tagState takes the place of tagOurs in a backup of the cluster's state.
	tagState = "pannier-state"
	// tagDraft is a first pass, which only spares the second its uploads.
	tagDraft = "pannier-draft"

	keyBackup = "pannier-backup"
	// keyPart names a part, and keyNeeds each part that a manifest belongs to.
	keyPart  = "pannier-part"
	keyNeeds = "needs"

	manifestFile = "manifest.json"
	// documentFormat rises only with a change that an older reader would misread.
	documentFormat = 1
)

// document is the content of manifestFile.
type document struct {
	Format int
	structs.Manifest
	// Take tells this writing of the backup from any other that was tried.
	Take     string
	Contents []*contents
}

// contents is what a restore has to know of one volume, or of a backup's one file.
type contents struct {
	Name string
	// Device is true of all that is saved as one stream.
	Device bool
	// Bytes counts holes too.
	Bytes, Files int64
	// Sum is the CRC-32C of a device or a file, and Digest the SHA-256 of all that a file system says of its files.
	Sum    uint32        `json:",omitempty"`
	Digest string        `json:",omitempty"`
	Sparse []*sparseFile `json:",omitempty"`
	// RawLinks are the symbolic links whose targets are not UTF-8, which restic garbles before 0.16.
	RawLinks []rawLink `json:",omitempty"`
}

// sparseFile is a file with holes, and all that is needed to make it without restic. Names are bytes, as they need not be UTF-8.
type sparseFile struct {
	// Paths are its hard links, from the volume's root.
	Paths          [][]byte
	Size, Holes    int64
	Mode, UID, GID uint32
	Modified       int64
	ModifiedNanos  int64
	Attributes     []attribute `json:",omitempty"`
}

type attribute struct{ Name, Value []byte }

type rawLink struct{ Path, Target []byte }

// filesPart is the part that has the file systems. No volume has its name.
const filesPart = "."

func (d *document) part(name string) string { return d.Take + "-" + name }

func tag(key, value string) string { return key + "=" + url.QueryEscape(value) }

func (d *document) partTag(name string) string { return tag(keyPart, d.part(name)) }

// outline returns the tags from which a list is made, so that it costs one run of restic.
func (d *document) outline() []string {
	tags := []string{
		tagManifest, tag("namespace", d.Namespace), tag("job", d.JobID), tag("group", d.Group), tag("index", strconv.Itoa(d.Index)),
		tag("file", d.File), tag("at", strconv.FormatInt(d.At.UnixNano(), 10)), tag("bytes", strconv.FormatInt(d.Bytes, 10)),
	}
	for _, v := range d.Volumes {
		tags = append(tags, tag("volume", v.ID))
	}
	for _, key := range slices.Sorted(maps.Keys(d.Labels)) {
		tags = append(tags, tag("label."+url.QueryEscape(key), d.Labels[key]))
	}
	for _, c := range d.Contents {
		part := filesPart
		if c.Device {
			part = c.Name
		}
		if needs := tag(keyNeeds, d.part(part)); !slices.Contains(tags, needs) {
			tags = append(tags, needs)
		}
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return strings.HasSuffix(tag, "=") })
}

// snapshot is one of Pannier's in a repository.
type snapshot struct {
	id   string
	tags url.Values
}

func (r *Repository) ownTag() string {
	if r.options.OfState {
		return tagState
	}
	return tagOurs
}

// HoldsVolumes reports whether any part of a backup of volumes is in the repository.
func (r *Repository) HoldsVolumes(ctx context.Context) (bool, error) {
	found, err := r.tagged(ctx, tagOurs)
	return len(found) > 0, err
}

func (r *Repository) snapshots(ctx context.Context) ([]snapshot, error) {
	return r.tagged(ctx, r.ownTag())
}

func (r *Repository) tagged(ctx context.Context, own string) (ours []snapshot, err error) {
	text, err := r.output(ctx, "snapshots", "--no-lock", "--json", "--tag="+own)
	if err != nil {
		return nil, err
	}
	var listed []struct {
		ID   string
		Tags []string
	}
	if err := json.Unmarshal(text, &listed); err != nil {
		return nil, errs.Failed(errs.ReasonDamaged, "the snapshots of repository %q cannot be read: %v", r.config.Name, err)
	}
	for _, s := range listed {
		tags, _ := url.ParseQuery(strings.Join(s.Tags, "&")) // somebody's own tags may not parse, and are left out
		if tags.Has(own) && tags.Get(keyBackup) != "" {
			ours = append(ours, snapshot{s.ID, tags})
		}
	}
	return ours, nil
}

// Backups lists the whole backups, oldest first. Their manifests have no job, and of each volume only its ID.
func (r *Repository) Backups(ctx context.Context) ([]*structs.Manifest, error) {
	all, err := r.snapshots(ctx)
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	parts, found := map[string]bool{}, map[string]*structs.Manifest{}
	for _, s := range all {
		parts[s.tags.Get(keyPart)] = true
	}
	for _, s := range all {
		if s.tags.Has(tagManifest) && !slices.ContainsFunc(s.tags[keyNeeds], func(part string) bool { return !parts[part] }) {
			found[s.tags.Get(keyBackup)] = outlineOf(s.tags)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *structs.Manifest) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID)) }), nil
}

func outlineOf(tags url.Values) *structs.Manifest {
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(tags.Get(key), 10, 64) // then it is zero
		return n
	}
	m := &structs.Manifest{
		ID: tags.Get(keyBackup), Namespace: tags.Get("namespace"), JobID: tags.Get("job"), Group: tags.Get("group"), Index: int(number("index")),
		File: tags.Get("file"), At: time.Unix(0, number("at")).UTC(), Bytes: number("bytes"),
	}
	for _, id := range tags["volume"] {
		m.Volumes = append(m.Volumes, structs.ManifestVolume{ID: id})
	}
	for key := range tags {
		if label, ok := strings.CutPrefix(key, "label."); ok {
			m.Labels = structs.Overlay(m.Labels, map[string]string{label: tags.Get(key)})
		}
	}
	return m
}

// Manifest returns that of the backup with the ID, or of the only one whose ID starts so.
func (r *Repository) Manifest(ctx context.Context, prefix string) (*structs.Manifest, error) {
	all, err := r.Backups(ctx)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(m *structs.Manifest) bool { return !strings.HasPrefix(m.ID, prefix) })
	switch exact := slices.ContainsFunc(all, func(m *structs.Manifest) bool { return m.ID == prefix }); {
	case exact:
	case len(all) == 0:
		return nil, r.errNoBackup(prefix)
	case len(all) > 1:
		return nil, errs.Errorf(errs.Invalid, "%d backups in repository %q have an ID that starts with %.140q", len(all), r.config.Name, prefix)
	default:
		prefix = all[0].ID
	}
	d, err := r.document(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return &d.Manifest, nil
}

func (r *Repository) errNoBackup(id string) error {
	return &errs.Error{Class: errs.NotFound, Reason: errs.ReasonNoBackup, Message: "backup not found: " + strconv.Quote(id) + " in repository " + strconv.Quote(r.config.Name)}
}

func (r *Repository) document(ctx context.Context, id string) (*document, error) {
	text, err := r.output(ctx, "dump", "--no-lock", "--tag="+r.ownTag()+","+tagManifest+","+tag(keyBackup, id), "latest", "/"+manifestFile)
	if err = r.explain(ctx, err); errs.ReasonOf(err) == errs.ReasonNoBackup {
		return nil, r.errNoBackup(id)
	} else if err != nil {
		return nil, err
	}
	d := new(document)
	switch err := json.Unmarshal(text, d); {
	case d.Format > documentFormat:
		return nil, errs.Failed("", "backup %s was written by a later version of Pannier", id)
	case err != nil || d.ID != id || !d.sound():
		return nil, errs.Failed(errs.ReasonDamaged, "the manifest of backup %s cannot be read", id)
	}
	return d, nil
}

func (d *document) sound() bool {
	return !slices.ContainsFunc(d.Contents, func(c *contents) bool {
		return c == nil || structs.ValidateID("name", c.Name) != nil || c.Device && len(c.Sparse)+len(c.RawLinks) > 0 ||
			slices.ContainsFunc(c.Sparse, func(f *sparseFile) bool { return f == nil || len(f.Paths) == 0 })
	})
}

// maxForgotten keeps a command line within the kernel's limit.
const maxForgotten = 5000

// Forget removes all that the backups with these IDs have written, whole or not, and the first passes of those that are whole.
// It then frees the room that no snapshot needs.
func (r *Repository) Forget(ctx context.Context, ids []string) error {
	all, err := r.snapshots(ctx)
	if err != nil {
		return r.explain(ctx, err)
	}
	whole := map[string]bool{}
	for _, s := range all {
		if s.tags.Has(tagManifest) {
			whole[s.tags.Get(keyBackup)] = true
		}
	}
	var doomed []string
	for _, s := range all {
		if backup := s.tags.Get(keyBackup); slices.Contains(ids, backup) || s.tags.Has(tagDraft) && whole[backup] {
			doomed = append(doomed, s.id)
		}
	}
	r.log("Forgetting %d snapshots", len(doomed))
	var runs [][]string
	for batch := range slices.Chunk(doomed, maxForgotten) {
		runs = append(runs, append([]string{"forget"}, batch...))
	}
	// Even with nothing to forget, an earlier try may have got no further than that.
	for _, args := range append(runs, []string{"prune"}) {
		if err := r.whileLocked(ctx, func() error { return r.run(ctx, call{args: args}) }); err != nil {
			return r.explain(ctx, err)
		}
	}
	return nil
}
