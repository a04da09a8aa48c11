// Package restic writes and reads Pannier's backups with the restic program, version 0.14 or later.
//
// A backup is a few restic snapshots that share the tag pannier-backup=ID. One part has all the file
// systems, as /volumes/NAME, and one more has each device, as /NAME.img. The last to be written has
// /manifest.json. Only that makes a backup: parts without it are never listed or restored. Snapshots
// are found by their tags alone, so a repository that was filled by `restic copy` serves as well.
//
// Each error that has a known cause carries it as its errs.Reason. None holds a secret.
package restic

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/meter"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	defaultLockWait = 5 * time.Minute
	// stopWait is how long restic has to remove its lock once it is interrupted.
	stopWait = 3 * time.Second
)

// Options may all be left out.
type Options struct {
	// Program is restic's path. The default is to search PATH.
	Program string
	// Scratch is the folder in which to make one for the cache and for temporary files.
	Scratch string
	// FolderAt is where this process sees a repository that is a folder, if that is not at its URL.
	FolderAt string
	// Log is given what restic complains of.
	Log io.Writer
	// LockWait is how long to wait for another program's lock.
	LockWait time.Duration
	// OfState is for backups of the cluster's state. They have a tag of their own, so nothing that works on those of volumes finds them.
	OfState bool
	// Team and Member sign the locks. The caller promises that no two members whose locks would clash ever work at the
	// same time, so that a member's lock which is in the way can be removed. They need the right to make namespaces.
	Team, Member string
}

// Repository is a restic repository, ready for use by one operation at a time.
type Repository struct {
	config  *structs.Repository
	options Options
	scratch string
	env     []string
	// reword takes secrets and private paths out of restic's messages.
	reword *strings.Replacer
	meter  meter.Meter
	logMu  sync.Mutex
}

// Find returns restic's path.
func Find() (string, error) {
	path, err := exec.LookPath("restic")
	if err != nil {
		return "", errs.Failed(errs.ReasonNoRestic, "restic is not installed, or not on the agent's PATH")
	}
	return filepath.Abs(path)
}

// New takes a repository whose secrets are in the clear. It does not reach it yet.
func New(config *structs.Repository, options Options) (r *Repository, err error) {
	if options.Program == "" {
		if options.Program, err = Find(); err != nil {
			return nil, err
		}
	}
	options.LockWait = cmp.Or(options.LockWait, defaultLockWait)
	if config.Folder() != "" {
		options.FolderAt = cmp.Or(options.FolderAt, config.Folder())
	}
	r = &Repository{config: config, options: options}
	if r.scratch, err = os.MkdirTemp(options.Scratch, "pannier-restic-"); err != nil {
		return nil, fmt.Errorf("make a folder for restic's temporary files: %w", err)
	}
	r.setEnv()
	return r, nil
}

// Close removes the cache and the temporary files.
func (r *Repository) Close() error { return os.RemoveAll(r.scratch) }

// minScrubbed keeps a short value, which could be part of any word, from garbling messages.
const minScrubbed = 6

// setEnv passes on nothing of this process's own, where restic would find the machine's credentials.
func (r *Repository) setEnv() {
	location, home := cmp.Or(r.options.FolderAt, r.config.URL), r.scratch
	if r.config.UsesLogins() {
		home = cmp.Or(os.Getenv("HOME"), home)
	}
	// Before 0.16, restic takes a REST server's login only from the URL.
	login := url.UserPassword(r.config.Env["RESTIC_REST_USERNAME"], r.config.Env["RESTIC_REST_PASSWORD"])
	if backend, _ := r.config.Backend(); backend == structs.BackendREST && login.Username() != "" {
		location = strings.Replace(location, "://", "://"+login.String()+"@", 1)
	}
	r.env = []string{
		"RESTIC_REPOSITORY=" + location, "RESTIC_PASSWORD=" + r.config.Password[structs.PasswordKey], "RESTIC_PROGRESS_FPS=2",
		"RESTIC_CACHE_DIR=" + filepath.Join(r.scratch, "cache"), "TMPDIR=" + r.scratch, "HOME=" + home, "PATH=" + os.Getenv("PATH"), "TZ=UTC",
	}
	for name, value := range r.config.Env {
		r.env = append(r.env, name+"="+value)
	}
	var pairs []string
	for _, secret := range append(structs.SecretValues(r.config), login.String()) {
		if len(secret) >= minScrubbed {
			pairs = append(pairs, secret, structs.Redacted)
		}
	}
	if r.options.FolderAt != "" {
		pairs = append(pairs, r.options.FolderAt, r.config.Folder())
	}
	r.reword = strings.NewReplacer(pairs...)
}

// call is one run of restic.
type call struct {
	args   []string
	dir    string
	stdin  io.Reader
	stdout io.Writer
	// started, if set, is told the process's ID.
	started func(pid int)
	// fills is true if it writes to volumes.
	fills bool
	// asDead, if set, is a host name under which it runs where it sees no other process.
	asDead string
}

func (r *Repository) run(ctx context.Context, c call) error {
	running, abort := context.WithCancel(ctx)
	defer abort()
	cmd := exec.CommandContext(running, r.options.Program, append(r.globalFlags(), c.args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = cmp.Or(c.dir, r.scratch), r.env, c.stdin, c.stdout
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, stopWait
	var said complaints
	stderr := &lineWriter{line: func(line []byte) {
		text := r.reword.Replace(plainText(line))
		r.log("restic: %s", text)
		if said.add(text); said.skipped {
			abort()
		}
	}}
	cmd.Stderr = stderr
	err := runAs(cmd, r.lockName(), c)
	stderr.flush()
	switch _, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case cmd.Process == nil && errors.Is(err, os.ErrNotExist):
		return errs.Failed(errs.ReasonNoRestic, "restic cannot be run: %v", err)
	case exited || said.skipped:
		return r.failure(c, cmd.ProcessState, &said)
	}
	return err
}

func (r *Repository) globalFlags() (flags []string) {
	if r.config.Folder() != "" {
		flags = append(flags, "--no-cache")
	}
	if file := r.config.Env["RESTIC_CACERT"]; file != "" { // which restic reads by itself only since 0.16
		flags = append(flags, "--cacert="+file)
	}
	return flags
}

// maxOutput bounds what is read into memory from a repository, which anyone with its password may have written.
const maxOutput = 128 << 20

func (r *Repository) output(ctx context.Context, args ...string) ([]byte, error) {
	var out boundedBuffer
	err := r.run(ctx, call{args: args, stdout: &out})
	if out.exceeded {
		return nil, errs.Failed(errs.ReasonDamaged, "repository %q gave an answer of over %d MiB", r.config.Name, maxOutput>>20)
	}
	return out.held, err
}

func (r *Repository) log(format string, args ...any) {
	if r.options.Log != nil {
		r.logMu.Lock()
		defer r.logMu.Unlock()
		fmt.Fprintf(r.options.Log, format+"\n", args...)
	}
}

type boundedBuffer struct {
	held     []byte
	exceeded bool
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.exceeded = len(b.held)+len(data) > maxOutput; b.exceeded {
		return 0, io.ErrShortWrite
	}
	b.held = append(b.held, data...)
	return len(data), nil
}

// lineWriter passes on each line that is not empty. It breaks up one that is very long.
type lineWriter struct {
	line    func([]byte)
	pending []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if w.pending = append(w.pending, part...); part[len(part)-1] == '\n' || len(w.pending) > 1<<20 {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if line := bytes.TrimSpace(w.pending); len(line) > 0 {
		w.line(line)
	}
	w.pending = w.pending[:0]
}

func runStarted(cmd *exec.Cmd, c call) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	if c.started != nil {
		c.started(cmd.Process.Pid)
	}
	return cmd.Wait()
}
