package restic

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// openTimeout cuts short restic's own retries, which last a quarter of an hour.
	openTimeout = time.Minute
	lockRetry   = 10 * time.Second
)

// Open returns the repository's ID, and refuses any but the one that was seen before. If none was, and
// mayCreate is set, it initialises a place that has answered that it holds no repository.
func (r *Repository) Open(ctx context.Context, mayCreate bool) (id string, err error) {
	id, err = r.readID(ctx)
	switch missing, known := errs.ReasonOf(err) == errs.ReasonRepositoryMissing, r.config.ID; {
	case missing && known != "":
		return "", errGone(r.config.Name, r.config.URL)
	case missing && mayCreate:
		return r.initialise(ctx)
	case err == nil && known != "" && id != known:
		return "", errs.Failed(errs.ReasonOtherRepository,
			"%s holds repository %.8s, and %q has always been %.8s: to use it all the same, delete %[3]q and apply it again", r.config.URL, id, r.config.Name, known)
	}
	return id, err
}

func errGone(name, location string) error {
	return errs.Failed(errs.ReasonRepositoryMissing, "repository %q is gone from %s: is it mounted? To start a new one there, delete it and apply it again", name, location)
}

func (r *Repository) readID(ctx context.Context) (string, error) {
	silent := errs.Failed(errs.ReasonRepositoryUnreachable, "repository %q cannot be reached: %s gave no good answer for %s", r.config.Name, r.config.URL, openTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, silent)
	defer cancel()
	text, err := r.output(ctx, "cat", "--no-lock", "config")
	if err != nil {
		return "", err
	}
	var config struct{ ID string }
	if json.Unmarshal(text, &config) != nil || config.ID == "" {
		return "", errs.Failed(errs.ReasonDamaged, "the config of repository %q has no ID", r.config.Name)
	}
	return config.ID, nil
}

func (r *Repository) initialise(ctx context.Context) (string, error) {
	if folder := r.options.FolderAt; folder != "" {
		if file := firstFile(folder); file != "" {
			return "", errs.Failed(errs.ReasonRepositoryMissing, "%s holds no repository, and is not empty: it has %.200q", r.config.Folder(), file)
		}
	}
	r.log("Initialising a new repository at %s", r.config.URL)
	if err := r.run(ctx, call{args: []string{"init"}}); err != nil {
		return "", err
	}
	return r.readID(ctx)
}

func firstFile(folder string) (found string) {
	_ = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil // restic says what it cannot write
		}
		found = path
		return fs.SkipAll
	})
	return found
}

// explain looks again at a failure that a repository which has vanished would also cause.
func (r *Repository) explain(ctx context.Context, err error) error {
	switch reason := errs.ReasonOf(err); {
	case errs.ClassOf(err) != errs.Final || ctx.Err() != nil:
	case reason == "", reason == errs.ReasonDamaged, reason == errs.ReasonNoBackup, reason == errs.ReasonRepositoryMissing:
		if _, cause := r.Open(ctx, false); errs.ReasonOf(cause) != "" {
			return cause
		}
	}
	return err
}

func (r *Repository) lockName() string {
	if r.options.Team == "" {
		return ""
	}
	return r.options.Team + "-" + r.options.Member
}

var lockHost = regexp.MustCompile(`by PID \d+ on (\S+) by`)

// whileLocked repeats a run that has found the repository locked. It removes a lock of its own team at
// once, and any other when restic takes it for stale. It never removes one whose owner may be at work.
func (r *Repository) whileLocked(ctx context.Context, try func() error) error {
	giveUp, unlocked := time.Now().Add(r.options.LockWait), map[string]bool{}
	for {
		err := try()
		if errs.ReasonOf(err) != errs.ReasonRepositoryLocked {
			return err
		}
		var dead string
		if match := lockHost.FindStringSubmatch(err.Error()); match != nil && r.options.Team != "" && strings.HasPrefix(match[1], r.options.Team+"-") {
			dead = match[1]
		}
		if unlocked[dead] {
			if !time.Now().Before(giveUp) {
				return err
			}
			r.log("Waiting for the lock to go")
			select {
			case <-time.After(min(lockRetry, time.Until(giveUp))):
			case <-ctx.Done():
			}
		}
		unlocked[dead] = true
		if err := r.run(ctx, call{args: []string{"unlock"}, asDead: dead}); err != nil {
			return err
		}
	}
}
