package workload

import (
	"cmp"
	"fmt"
	"slices"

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
	return cmp.Or(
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
