package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/errs"
)

// MaxPayload bounds what one dispatch is given.
const MaxPayload = 16 << 10

// Periodic has a job launched at each time that one of its cron expressions names.
type Periodic struct {
	Enabled bool
	// Cron is the older way to give a single one of Crons.
	Cron     string
	Crons    []string
	TimeZone string
	// ProhibitOverlap skips a launch while an earlier one has yet to end.
	ProhibitOverlap bool
}

func (p *Periodic) schedules() (all []*calendar.Schedule, _ error) {
	zone, err := calendar.Zone(p.TimeZone)
	if err != nil {
		return nil, errs.Under(errs.Key{Name: "time_zone"}, "time_zone ", err)
	}
	key, texts := "crons", p.Crons
	if p.Cron != "" {
		key, texts = "cron", []string{p.Cron}
	}
	for _, text := range texts {
		schedule, err := calendar.ParseAsNomad(text, zone)
		if err != nil {
			return nil, errs.Under(errs.Key{Name: key}, key+" ", err)
		}
		all = append(all, schedule)
	}
	return all, nil
}

// Next returns the first launch after the time, or calendar.Never.
func (p *Periodic) Next(after time.Time) time.Time {
	next := calendar.Never
	schedules, _ := p.schedules() // it has been validated
	for _, schedule := range schedules {
		if at := schedule.Next(after); p.Enabled && at.Before(next) {
			next = at
		}
	}
	return next
}

func (p *Periodic) validate() error {
	switch {
	case p == nil:
		return nil
	case (p.Cron == "") == (len(p.Crons) == 0):
		return errs.Errorf(errs.Invalid, "give either cron or crons")
	case len(p.Crons) > maxBlocks:
		return countInRange("crons", len(p.Crons), 1, maxBlocks)
	}
	_, err := p.schedules()
	return err
}

// PayloadRule says whether a dispatch has a payload.
type PayloadRule string

// The rules.
const (
	PayloadOptional  PayloadRule = "optional"
	PayloadRequired  PayloadRule = "required"
	PayloadForbidden PayloadRule = "forbidden"
)

// Parameterized has a job launched whenever it is dispatched.
type Parameterized struct {
	Payload                    PayloadRule
	MetaRequired, MetaOptional []string
}

func (p *Parameterized) validate() error {
	if p == nil {
		return nil
	}
	keys := map[string]string{}
	for _, key := range slices.Concat(p.MetaRequired, p.MetaOptional) {
		if _, twice := keys[key]; twice {
			return errs.Errorf(errs.Invalid, "the meta key %.140q is listed twice", key)
		}
		keys[key] = ""
	}
	return cmp.Or(oneOf("payload", p.Payload, PayloadOptional, PayloadRequired, PayloadForbidden), validateVariables("meta", keys))
}

// Admit refuses a dispatch that does not give what the job asks for.
func (p *Parameterized) Admit(l *Launch) error {
	var problems []error
	refuseIf := func(wrong bool, format string, args ...any) {
		if wrong {
			problems = append(problems, errs.Errorf(errs.Invalid, format, args...))
		}
	}
	if err := validateVariables("meta", l.Meta); err != nil {
		return err
	}
	refuseIf(len(l.Payload) > MaxPayload, "the payload is %d bytes long; the limit is %d", len(l.Payload), MaxPayload)
	refuseIf(len(l.Payload) == 0 && p.Payload == PayloadRequired, "the job requires a payload")
	refuseIf(len(l.Payload) > 0 && p.Payload == PayloadForbidden, "the job takes no payload")
	for _, key := range p.MetaRequired {
		_, given := l.Meta[key]
		refuseIf(!given, "the job requires the meta key %q", key)
	}
	for _, key := range slices.Sorted(maps.Keys(l.Meta)) {
		refuseIf(!slices.Contains(p.MetaRequired, key) && !slices.Contains(p.MetaOptional, key), "the job takes no meta key %q", key)
	}
	return errors.Join(append(problems, structs.Optional(structs.ValidateName, "idempotency_token", l.Token))...)
}

// Launch says how a job came of its parent.
type Launch struct {
	Parent     string
	Dispatched bool
	Payload    []byte
	// Meta is the dispatch's. It goes over all of the job's, and nothing is filled in to it.
	Meta map[string]string
	// Token, if set, is had by no other of the parent's jobs.
	Token string
}

// ParentID is empty for a job that a user has submitted.
func (j *Job) ParentID() string { return cmp.Or(j.Launch, &Launch{}).Parent }

// RootID is that of the job that a user has submitted, by which ACLs and Vault know all that come of it.
func (j *Job) RootID() string {
	if j.Launch == nil {
		return j.ID
	}
	root, _, _ := strings.Cut(j.ID, "/")
	return root
}

// AwaitsDispatch reports whether the job is parameterized, and has yet to be given its parameters.
func (j *Job) AwaitsDispatch() bool { return j.Parameterized != nil && j.Launch == nil }

// IsScheduled reports whether the job is launched by the clock. One that is parameterized too is, once it has been dispatched.
func (j *Job) IsScheduled() bool { return j.Periodic != nil && !j.AwaitsDispatch() }

// IsParent reports whether the job runs nothing itself.
func (j *Job) IsParent() bool { return j.Periodic != nil || j.AwaitsDispatch() }

// WantsAllocs reports whether the job's groups are to run.
func (j *Job) WantsAllocs() bool { return !j.Stop && !j.IsParent() }

// PeriodicID returns the ID of the job's launch at the time.
func (j *Job) PeriodicID(at time.Time) string { return fmt.Sprintf("%s/periodic-%d", j.ID, at.Unix()) }

// Child returns the job that a launch makes. dispatch is nil for a periodic one, which has whatever this job was dispatched with.
func (j *Job) Child(id string, dispatch *Launch) *Job {
	child, launch := *j, *cmp.Or(dispatch, j.Launch, &Launch{})
	if launch.Parent, launch.Dispatched = j.ID, dispatch != nil; dispatch == nil {
		child.Periodic, launch.Token = nil, ""
	}
	child.ID, child.Name, child.Launch, child.Submission, child.Version, child.Groups = id, id, &launch, nil, 0, nil
	for _, group := range j.Groups {
		if group = new(*group); group.Backup != nil {
			// The parent's schedule covers the volumes.
			group.Backup = new(*group.Backup)
			group.Backup.Schedule, group.Backup.Verify, group.Backup.Keep = "", "", nil
		}
		child.Groups = append(child.Groups, group)
	}
	return &child
}

func (j *Job) validateAsParent() error {
	key := "periodic"
	if j.Parameterized != nil {
		key = "parameterized"
	}
	switch {
	case !j.IsParent():
	case !j.Type.Finishes():
		return errs.InvalidKey(key, `%s needs type = "batch" or "sysbatch"`, key)
	case len(j.Plugins()) > 0:
		return errs.InvalidKey(key, "a %s job cannot run a csi_plugin", key)
	case structs.IsCopierJob(j.PeriodicID(time.Time{})):
		return errs.InvalidKey(key, "a %s job cannot be called %q, as Pannier's own jobs begin so", key, j.ID)
	}
	return nil
}

// DispatchPayload has a dispatch's payload written to a file in the task's local folder.
type DispatchPayload struct{ File string }

func (d *DispatchPayload) validate() error {
	if d != nil && (!filepath.IsLocal(d.File) || filepath.Clean(d.File) == ".") {
		return errs.InvalidKey("file", "file %.140q is not the name of one in the task's local folder", d.File)
	}
	return nil
}

func (j *Job) validatePayloadOf(t *Task) error {
	if t.DispatchPayload != nil && j.Parameterized == nil {
		return errs.InvalidKey("dispatch_payload", "dispatch_payload needs a parameterized job")
	}
	return errs.InBlock("dispatch_payload", t.DispatchPayload.validate())
}
