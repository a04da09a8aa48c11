package restic

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/internal/meter"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Take is the data of a backup, written in one pass. It is no backup until it is committed.
type Take struct {
	document
	own   string
	began time.Time
	draft bool
	added atomic.Int64
}

func (r *Repository) newTake(m *structs.Manifest, draft bool) *Take {
	r.meter.Reset()
	return &Take{document: document{Format: documentFormat, Manifest: *m, Take: strings.ToLower(rand.Text()[:10])}, own: r.ownTag(), began: time.Now(), draft: draft}
}

// flags never let restic take a file for unchanged by its size and its time.
func (t *Take) flags(tags ...string) []string {
	if t.draft {
		tags = append(tags, tagDraft)
	}
	return []string{"backup", "--json", "--force", "--host=" + tagOurs, "--tag=" + strings.Join(append([]string{t.own, tag(keyBackup, t.ID)}, tags...), ",")}
}

// write makes one snapshot. The gauge may be nil.
func (r *Repository) write(ctx context.Context, t *Take, c call, g *meter.Gauge) error {
	var saved bool
	report := &lineWriter{line: func(line []byte) {
		var said struct {
			Done      int64  `json:"bytes_done"`
			Total     int64  `json:"total_bytes"`
			Processed int64  `json:"total_bytes_processed"`
			Added     int64  `json:"data_added"`
			Snapshot  string `json:"snapshot_id"`
		}
		if json.Unmarshal(line, &said) != nil {
			return
		}
		if saved = saved || said.Snapshot != ""; g != nil {
			note(g, max(said.Done, said.Processed), said.Total)
		}
		t.added.Add(said.Added)
	}}
	input := &replay{source: c.stdin}
	c.stdout = report
	err := r.whileLocked(ctx, func() error {
		if input.source != nil {
			if c.stdin = input.fromStart(); c.stdin == nil {
				return errs.Failed("", "repository %q was locked in the middle of a stream", r.config.Name)
			}
		}
		return r.run(ctx, c)
	})
	switch report.flush(); {
	case input.err != nil:
		return errs.Failed(errs.ReasonUnreadable, "the data could not be read to its end: %v", input.err)
	case err == nil && !saved:
		return errs.Failed("", "restic ended without saving a snapshot in repository %q", r.config.Name)
	}
	return r.explain(ctx, err)
}

// maxReplay is more than a pipe holds for a restic that gives up before it reads.
const maxReplay = 2 << 20

// replay lets a stream be read again, while little of it has been.
type replay struct {
	source io.Reader
	kept   []byte
	err    error
}

// fromStart returns nil if it is too late.
func (p *replay) fromStart() io.Reader {
	if len(p.kept) > maxReplay {
		return nil
	}
	return io.MultiReader(bytes.NewReader(p.kept), p)
}

func (p *replay) Read(into []byte) (int, error) {
	n, err := p.source.Read(into)
	if len(p.kept) <= maxReplay {
		p.kept = append(p.kept, into[:n]...)
	}
	if err != io.EOF {
		p.err = err
	}
	return n, err
}

// writeStream saves a device or a file as a part of its own.
func (r *Repository) writeStream(ctx context.Context, t *Take, c *contents, file string, data io.Reader, g *meter.Gauge) error {
	read := &tally{gauge: g}
	args := append(t.flags(t.partTag(c.Name)), "--stdin", "--stdin-filename="+file)
	err := r.write(ctx, t, call{args: args, stdin: io.TeeReader(data, read)}, nil)
	c.Bytes, c.Sum, c.Files = read.size, read.sum, 1
	return err
}

// Commit makes a backup of the take, by writing its manifest.
func (r *Repository) Commit(ctx context.Context, t *Take) (result structs.CopyResult, err error) {
	for _, c := range t.Contents {
		result.Bytes, result.Files = result.Bytes+c.Bytes, result.Files+c.Files
	}
	if t.Bytes = result.Bytes; t.At.IsZero() {
		t.At = t.began.UTC()
	}
	text, err := json.MarshalIndent(&t.document, "", " ")
	if err != nil {
		return result, err
	}
	if len(text) > maxOutput {
		return result, errs.Failed("", "the backup has too many files with holes: its manifest is over %d MiB", maxOutput>>20)
	}
	// It is dated before its parts, so that a plain `restic restore latest` gives data.
	args := append(t.flags(t.outline()...), "--stdin", "--stdin-filename="+manifestFile, "--time="+t.began.UTC().Format(time.DateTime))
	err = r.write(ctx, t, call{args: args, stdin: bytes.NewReader(text)}, nil)
	result.Added = t.added.Load()
	return result, err
}

// BackUpStream makes a backup of one file, which the manifest names. It must not be empty.
func (r *Repository) BackUpStream(ctx context.Context, m *structs.Manifest, data io.Reader) (structs.CopyResult, error) {
	if err := structs.ValidateID("the backup's file", m.File); err != nil {
		return structs.CopyResult{}, err
	}
	t := r.newTake(m, false)
	t.Contents = []*contents{{Name: m.File, Device: true}}
	if err := r.writeStream(ctx, t, t.Contents[0], m.File, data, r.meter.Add(0)); err != nil {
		return structs.CopyResult{}, err
	}
	return r.Commit(ctx, t)
}

// ReadStream writes out the file of a backup from BackUpStream. After an error, what was written is of no use.
func (r *Repository) ReadStream(ctx context.Context, id string, to io.Writer) error {
	d, err := r.document(ctx, id)
	if err != nil {
		return err
	}
	c := d.contentsOf(d.File)
	if c == nil {
		return errs.Errorf(errs.Invalid, "backup %s is of volumes, not of one file", id)
	}
	r.meter.Reset()
	return r.readStream(ctx, d, c, d.File, to, r.meter.Add(c.Bytes))
}

func (d *document) contentsOf(name string) *contents {
	if i := slices.IndexFunc(d.Contents, func(c *contents) bool { return c.Name == name }); i >= 0 {
		return d.Contents[i]
	}
	return nil
}

func (r *Repository) readStream(ctx context.Context, d *document, c *contents, file string, to io.Writer, g *meter.Gauge) error {
	read := &tally{gauge: g}
	if err := r.dump(ctx, d, c.Name, "/"+file, io.MultiWriter(to, read)); err != nil {
		return err
	}
	if read.size != c.Bytes || read.sum != c.Sum {
		return errs.Failed(errs.ReasonDamaged, "%s in backup %s is not what was read when that was taken", c.Name, d.ID)
	}
	return nil
}

// dump writes out a file of a part, or a folder as a tar archive.
func (r *Repository) dump(ctx context.Context, d *document, part, path string, to io.Writer) error {
	out := &watchedWriter{Writer: to}
	err := r.readPart(ctx, d, call{args: []string{"dump", "--no-lock", "--tag=" + r.ownTag() + "," + d.partTag(part), "latest", path}, stdout: out})
	if out.err != nil {
		return out.err // restic only saw its pipe break
	}
	return err
}

// readPart takes no lock, so that a repository that is full, read-only or left locked can be restored from.
func (r *Repository) readPart(ctx context.Context, d *document, c call) error {
	err := r.explain(ctx, r.run(ctx, c))
	if errs.ReasonOf(err) == errs.ReasonNoBackup {
		return errs.Failed(errs.ReasonDamaged, "a snapshot of backup %s is gone from repository %q", d.ID, r.config.Name)
	}
	return err
}

type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(data []byte) (n int, _ error) {
	n, w.err = w.Writer.Write(data)
	return n, w.err
}
