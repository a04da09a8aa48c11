package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// Template is a file that is written before the task starts.
type Template struct {
	Text, Destination     string
	LeftDelim, RightDelim string
	// Perms is octal. UID and GID are nil to leave the file to the task's user.
	Perms    string
	UID, GID *int
	// Env is true if the file's lines are added to the task's environment.
	Env bool
	// Source names a file in the task's folder that has the text.
	Source        string `codec:",omitempty" since:"2"`
	ErrMissingKey bool   `change:"inplace" codec:",omitempty" since:"2,optional"`

	// The rest say what happens when the text changes under a running task. ChangeMode is empty for a restart, and Splay nil for DefaultSplay.
	ChangeMode   ChangeMode     `change:"inplace" codec:",omitempty" since:"2,optional"`
	ChangeSignal string         `change:"inplace" codec:",omitempty" since:"2,optional"`
	ChangeScript *Script        `change:"inplace" codec:",omitempty" since:"2,optional"`
	Once         bool           `change:"inplace" codec:",omitempty" since:"2,optional"`
	Splay        *time.Duration `change:"inplace" codec:",omitempty" since:"2,optional"`
	Wait         *Wait          `change:"inplace" codec:",omitempty" since:"2,optional"`
}

// DefaultSplay bounds the random wait that keeps a job's allocations from all restarting at once.
const DefaultSplay = 5 * time.Second

// Script runs in the task after its template has changed.
type Script struct {
	Command                       string
	Args                          []string
	Timeout                       time.Duration
	FailOnError, RunOnFirstRender bool
}

// Wait holds a change back until nothing more has changed for Min, but for no longer than Max. That is zero for four times Min.
type Wait struct{ Min, Max time.Duration }

// IsPlain reports whether the template reads only the environment, and so never changes under a running task.
func (t Template) IsPlain() bool {
	return t.Source == "" && tmpl.IsPlain(t.Text, t.LeftDelim, t.RightDelim)
}

func (t Template) validateChange() error {
	script, wait := cmp.Or(t.ChangeScript, &Script{}), cmp.Or(t.Wait, &Wait{})
	switch {
	case t.IsPlain():
		return nil
	case t.ChangeMode == ChangeScript && script.Command == "":
		return errs.InvalidKey("change_mode", `change_mode = "script" needs a change_script block with a command`)
	case t.ChangeMode == ChangeSignal && t.Env:
		return errs.InvalidKey("change_mode", "no signal can change a task's environment: with env = true, use restart or noop")
	case wait.Max != 0 && wait.Max < wait.Min:
		return errs.InBlock("wait", errs.InvalidKey("max", "max is below min"))
	}
	return cmp.Or(
		validateChange(t.ChangeMode, t.ChangeSignal, ChangeScript), validateDuration("splay", *cmp.Or(t.Splay, new(DefaultSplay))),
		errs.InBlock("change_script", validateDuration("timeout", script.Timeout)),
		errs.InBlock("wait", cmp.Or(validateDuration("min", wait.Min), validateDuration("max", wait.Max))),
	)
}

func validateTemplates(templates []Template) error {
	if err := countInRange("templates", len(templates), 0, maxBlocks); err != nil {
		return err
	}
	for i, template := range templates {
		at := errs.Key{Name: "template", Nth: i + 1}
		if err := template.validate(); err != nil {
			return errs.Under(at, fmt.Sprintf("template %.140q: ", template.Destination), err)
		}
		if slices.ContainsFunc(templates[:i], func(t Template) bool { return rooted(t.Destination) == rooted(template.Destination) }) {
			return errs.Under(at, "", errs.InvalidKey("destination", "two templates have the destination %q", template.Destination))
		}
	}
	return nil
}

func (t Template) validate() error {
	if t.Destination == "" {
		return errs.Errorf(errs.Invalid, "destination is required")
	}
	destination, err := tmpl.Destination(t.Destination)
	if err != nil {
		return errs.AtKey("destination", err)
	}
	if err := tmpl.Check(t.Text, t.LeftDelim, t.RightDelim); err != nil {
		return errs.AtKey("data", err)
	}
	if _, err := tmpl.Destination(t.Source); t.Source != "" && err != nil {
		return errs.InvalidKey("source", "source %.140q names no file in the task's folder", t.Source)
	} else if t.Source != "" && t.Text != "" {
		return errs.InvalidKey("source", "give source or data, not both")
	}
	return cmp.Or(
		t.validateChange(),
		structs.Required(validatePath, "destination", destination),
		structs.Optional(validateFileMode, "perms", t.Perms),
		validateUnixID("uid", t.UID),
		validateUnixID("gid", t.GID),
	)
}

const maxUnixID = 1<<31 - 1

func validateUnixID(key string, id *int) error {
	if id == nil {
		return nil
	}
	return inRange(key, *id, 0, maxUnixID)
}
