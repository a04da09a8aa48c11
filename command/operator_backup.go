package command

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/api"
)

var operatorBackupEnable = &spec{
	name:    "operator backup enable",
	args:    "FILE",
	summary: "Back the cluster's state up to a repository, on a schedule",
	about: `FILE is a repository's file, as for "backup repository apply", with a url and a password that no namespace has: each backup
		holds every secret, the keys and the cluster's authority. Keep it away from the cluster. Every server needs restic.
		It waits for the first backup. Run again, it replaces all settings.`,
	examples: []string{"operator backup enable cluster.hcl", "operator backup enable -schedule @daily -time-zone Europe/Berlin -keep daily=30 cluster.hcl"},
	setup: func(f *flags) action {
		out := f.output()
		var spec api.StateBackupSpec
		f.StringVar(&spec.Schedule, "schedule", "", "Take one whenever `CRON` says, not every hour.")
		f.StringVar(&spec.TimeZone, "time-zone", "", "Read the schedule in `ZONE`, not UTC.")
		keep := f.pairs("keep", "Keep `RULE=N`, where RULE is last, hourly, daily, weekly or monthly. The default is last=7, daily=7, weekly=4 and monthly=6.")
		return func(c *call, args []string) (err error) {
			if spec.Keep, err = keepOf(*keep); err != nil {
				return err
			}
			given, err := c.readRepository(args[0])
			if err != nil {
				return err
			}
			spec.Repository = *given
			p := c.startProgress(fmt.Sprintf("Opening repository %q", given.Name))
			s, err := c.api.EnableStateBackups(c.ctx, &spec)
			if p.stop(); err != nil {
				return err
			}
			if s.LastGood == "" {
				if s, err = c.awaitStateBackups(func(s *api.StateBackups) bool {
					return s.LastGood != "" || len(s.Recent) > 0 && s.Recent[0].Error != ""
				}); err != nil {
					return err
				}
			}
			if err := out.print(c, s, func() { c.showStateBackups(s) }); err != nil || s.LastGood != "" {
				return err
			}
			return errors.New("the backups are enabled, but the first one failed")
		}
	},
}

func keepOf(given pairs) (*api.BackupKeep, error) {
	rules, err := given.toMap("-keep")
	if err != nil || len(rules) == 0 {
		return nil, err
	}
	keep := new(api.BackupKeep)
	counts := keepRules(keep)
	for rule, text := range sorted(rules) {
		n, err := strconv.Atoi(text)
		if counts[rule] == nil || err != nil {
			return nil, usagef("-keep takes last, hourly, daily, weekly or monthly, and a number, as in daily=7")
		}
		*counts[rule] = n
	}
	return keep, nil
}

func keepRules(k *api.BackupKeep) map[string]*int {
	return map[string]*int{"last": &k.Last, "hourly": &k.Hourly, "daily": &k.Daily, "weekly": &k.Weekly, "monthly": &k.Monthly}
}

func (c *call) awaitStateBackups(done func(*api.StateBackups) bool) (s *api.StateBackups, err error) {
	p := c.startProgress("Backing up the cluster's state")
	defer p.stop()
	err = c.watch(p, func(q api.Query) (meta api.Meta, _ bool, err error) {
		if s, meta, err = c.api.StateBackups(c.ctx, q); err == nil && !s.Enabled {
			err = errors.New("the backups of the cluster's state have been disabled")
		}
		return meta, err == nil && done(s), err
	})
	return s, err
}

var operatorBackupDisable = &spec{
	name:     "operator backup disable",
	summary:  "Stop backing the cluster's state up",
	about:    "The backups that there are stay in their repository.",
	examples: []string{"operator backup disable"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			s, err := c.api.DisableStateBackups(c.ctx)
			if err != nil {
				return err
			}
			return out.print(c, s, func() { c.say("The cluster's state is no longer backed up.") })
		}
	},
}

var operatorBackupCreate = &spec{
	name:     "operator backup create",
	summary:  "Back the cluster's state up now",
	about:    `It waits, and prints the backup's ID as its last word. Retention leaves the backup alone: it stays until "operator backup delete".`,
	examples: []string{"operator backup create"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			b, err := c.api.CreateStateBackup(c.ctx)
			if err != nil {
				return err
			}
			if _, err := c.awaitStateBackups(func(s *api.StateBackups) bool {
				i := slices.IndexFunc(s.Recent, func(other api.StateBackup) bool { return other.ID == b.ID })
				if i < 0 {
					b.Error = "it was given up, as the repository was changed or the state was restored"
					return true
				}
				b = &s.Recent[i]
				return !b.EndedAt.IsZero()
			}); err != nil {
				return err
			}
			if b.Error != "" {
				return fmt.Errorf("backup %s failed: %s", shortID(b.ID), b.Error)
			}
			return out.print(c, b, func() { c.say("Saved the cluster's state as backup %s", b.ID) })
		}
	},
}

var operatorBackupStatus = &spec{
	name:     "operator backup status",
	summary:  "Show how the backups of the cluster's state are going",
	examples: []string{"operator backup status"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			s, _, err := c.api.StateBackups(c.ctx, api.Query{})
			if err != nil {
				return err
			}
			return out.print(c, s, func() { c.showStateBackups(s) })
		}
	},
}

func (c *call) showStateBackups(s *api.StateBackups) {
	if !s.Enabled {
		c.say("The cluster's state is not backed up. To begin, run: %s operator backup enable FILE", program)
		return
	}
	var keep []string
	for rule, n := range sorted(keepRules(&s.Keep)) {
		if *n > 0 {
			keep = append(keep, fmt.Sprintf("%s=%d", rule, *n))
		}
	}
	t := &table{
		{"Repository", s.Repository}, {"URL", s.URL}, {"Schedule", s.Schedule}, {"Time Zone", s.TimeZone}, {"Keep", strings.Join(keep, ",")},
		{"Last Good", cmp.Or(strings.TrimSpace(shortID(s.LastGood)+" "+ago(s.LastGoodAt)), "none")}, {"Next", formatTime(s.Next)},
	}
	t.addIf("Missed", s.Missed)
	t.addIf("Retention Failed", s.RetentionError)
	c.fields(t)
	recent := newTable("ID", "Started", "Scheduled", "Size", "Status", "Error")
	for _, b := range s.Recent {
		recent.add(shortID(b.ID), formatTime(b.StartedAt), str(b.Scheduled), formatSize(b.Bytes), b.Status, b.Error)
	}
	c.section("Recent Backups", recent)
	if s.Missed != "" {
		c.warn("The cluster's state lacks a backup that was due.")
	}
	if s.Warnings != "" {
		c.warn(s.Warnings)
	}
}
