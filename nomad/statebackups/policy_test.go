package statebackups

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/errs"
)

// world is a state, a clock, and what the repository holds.
type world struct {
	t     *testing.T
	store *state.Store
	now   time.Time
	ids   int
	held  []statebackup.Backup
}

func repository(name string) structs.Repository {
	return structs.Repository{Name: name, URL: "rest:https://host/" + name, Password: structs.Secrets{structs.PasswordKey: "of " + name}, ID: name}
}

// newWorld has taken its first backup, the day before summer time ends in Berlin.
func newWorld(t *testing.T, cron string) *world {
	w := &world{t: t, store: state.NewStore(), now: time.Date(2030, 10, 26, 12, 10, 0, 0, time.UTC)}
	w.apply(&state.RaiseFormat{Format: state.Format, ClusterID: "ours"})
	w.apply(&state.SetStateBackups{To: &structs.StateBackups{
		Repository: repository("state"), Keep: calendar.Keep{Last: 2}, Schedule: structs.BackupSchedule{Cron: cron, TimeZone: "Europe/Berlin"},
	}})
	must.Eq(t, 1, w.pass(0))
	w.end("")
	return w
}

func (w *world) try(c state.Command) error {
	_, err := w.store.Apply(w.store.Snapshot().Index()+1, w.now, c)
	return err
}

func (w *world) apply(c state.Command) {
	w.t.Helper()
	must.NoError(w.t, w.try(c))
}

func (w *world) row() *structs.StateBackups { return w.store.Snapshot().StateBackups() }

func (w *world) newID() string { w.ids++; return fmt.Sprint("b", w.ids) }

// pass moves the clock, and returns how many backups start. Each entry comes twice, as from an old leader and a new one.
func (w *world) pass(d time.Duration) (started int) {
	w.t.Helper()
	w.now = w.now.Add(d)
	for range 5 {
		c, wake := due(w.row(), w.now, w.newID)
		if c == nil {
			must.True(w.t, wake.IsZero() || wake.After(w.now))
			return started
		}
		if w.apply(c); c.Start != "" {
			started++
		}
		must.Eq(w.t, errs.Stale, errs.ClassOf(w.try(new(*c))))
	}
	w.t.Fatal("the schedule does not come to rest")
	return 0
}

func (w *world) end(failure string) {
	w.t.Helper()
	run := w.row().Running()
	w.held = append(w.held, statebackup.Backup{ID: run.ID, At: w.now, Cluster: "ours", Epoch: w.store.Snapshot().Epoch(), Scheduled: run.Scheduled})
	w.apply(&state.EndStateBackup{ID: run.ID, At: w.now, Failure: failure})
	must.Eq(w.t, errs.Stale, errs.ClassOf(w.try(&state.EndStateBackup{ID: run.ID})))
}

func (w *world) hourly(runs int) {
	w.t.Helper()
	for range runs {
		must.Eq(w.t, 1, w.pass(time.Hour))
		w.end("")
	}
}

func (w *world) expired() []string { return expired(w.store.Snapshot(), w.held) }

func TestATimeThatTheClocksRepeatIsDueOnce(t *testing.T) {
	w := newWorld(t, "30 2 * * *")
	var at []string
	for range 48 * 6 {
		if w.pass(10*time.Minute) > 0 {
			at = append(at, w.now.Format("2 15:04"))
			w.end("")
		}
	}
	must.Eq(t, []string{"27 00:30", "28 01:30"}, at)
}

func TestRunsDoNotOverlapAndAnOutageIsMadeUpForOnce(t *testing.T) {
	w := newWorld(t, "@hourly")
	must.Eq(t, 1, w.pass(5*time.Hour))
	must.StrContains(t, w.row().Schedule.Missed, "began only at")
	w.end("")
	must.Eq(t, 0, w.pass(time.Minute))
	must.Eq(t, "", w.row().Schedule.Missed)

	must.Eq(t, 1, w.pass(time.Hour))
	w.apply(&state.AskStateBackup{ID: "asked"})
	w.apply(&state.AskStateBackup{ID: "again"})
	must.Eq(t, 0, w.pass(time.Hour))
	must.StrContains(t, w.row().Schedule.Missed, "waits for the one before")
	w.end("")
	must.Eq(t, 1, w.pass(0))
	must.Eq(t, structs.StateBackup{ID: "asked", StartedAt: w.now}, *w.row().Running())
	w.end("")
	must.Eq(t, 1, w.pass(0))
	w.end("")
	must.Eq(t, 0, w.pass(0))
}

func TestAFailureIsMissedAndTriedAgain(t *testing.T) {
	w := newWorld(t, "@hourly")
	must.Eq(t, 1, w.pass(time.Hour))
	w.end("it is full")
	must.StrContains(t, w.row().Schedule.Missed, "it is full")
	must.Eq(t, time.Hour, w.row().Schedule.Age(w.now))
	must.Eq(t, 0, w.pass(59*time.Second))
	must.Eq(t, 1, w.pass(time.Second))
	w.end("")
	must.Eq(t, "", w.row().Schedule.Missed)
	must.Eq(t, []string{"b2"}, w.expired()) // it takes no good one's place, and is itself removed
}

func TestAClockThatWasAheadNeitherStopsBackupsNorCostsTheLastGoodOne(t *testing.T) {
	w := newWorld(t, "@hourly")
	w.now = w.now.AddDate(1, 0, 0)
	w.hourly(2)
	w.now = w.now.AddDate(-1, 0, 0)
	must.Eq(t, 0, w.pass(0))
	w.hourly(1)
	must.Eq(t, []string{"b1"}, w.expired())
}

func TestRetentionJudgesOnlyWhatThisScheduleTookSinceTheLastRestore(t *testing.T) {
	w := newWorld(t, "@hourly")
	w.held = append(w.held, statebackup.Backup{ID: "foreign", Cluster: "theirs", Scheduled: true})
	w.apply(&state.AskStateBackup{ID: "by-hand"})
	w.pass(0)
	w.end("")
	w.hourly(3)
	must.Eq(t, []string{"b1", "b2"}, w.expired())
	must.SliceEmpty(t, expired(w.store.Snapshot(), w.held[:len(w.held)-1]), must.Sprint("the last good one is gone"))

	// Every backup holds itself as under way.
	must.Eq(t, 1, w.pass(time.Hour))
	w.now = w.now.Add(24 * time.Hour)
	w.apply(&state.StartEpoch{})
	must.Eq(t, 0, w.pass(0))
	must.Nil(t, w.row().Running())
	w.hourly(3)
	must.Eq(t, []string{"b6"}, w.expired())
}

func TestARestoreKeepsThePresentRepository(t *testing.T) {
	old, present := newWorld(t, "@hourly"), newWorld(t, "@hourly")
	present.apply(&state.SetStateBackups{To: &structs.StateBackups{Repository: repository("newer"), Schedule: present.row().Schedule}})
	must.Eq(t, "", present.row().Schedule.LastGood)
	old.apply(state.NewEpoch(old.store.Snapshot(), present.store.Snapshot()))
	must.Eq(t, "newer", old.row().Repository.ID)
}

func TestNoNamespaceSharesTheRepository(t *testing.T) {
	w := newWorld(t, "@hourly")
	own, team := w.row().Repository, repository("team")
	team.Namespace = structs.DefaultNamespace
	sameURL, samePassword := team, team
	sameURL.URL, samePassword.Password = own.URL+"/", own.Password
	must.ErrorContains(t, w.try(&state.PutRepository{Repository: sameURL, Caller: structs.Caller{Tenant: true}}), "same place")
	must.ErrorContains(t, w.try(&state.PutRepository{Repository: samePassword}), "same password")
	w.apply(&state.PutRepository{Repository: team})
	must.ErrorContains(t, w.try(&state.NoteRepository{Repository: team.Key(), URL: team.URL, ID: own.ID}), "no namespace may share")

	w.apply(&state.NoteRepository{Repository: team.Key(), URL: team.URL, ID: team.ID})
	for _, change := range []func(*structs.Repository){
		func(r *structs.Repository) { r.URL = team.URL },
		func(r *structs.Repository) { r.ID = team.ID },
		func(r *structs.Repository) { r.Password = team.Password },
	} {
		to := *w.row()
		change(&to.Repository)
		must.ErrorContains(t, w.try(&state.SetStateBackups{To: &to}), "of its own")
	}
}
