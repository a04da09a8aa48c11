package services

import (
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

var (
	start   = time.Unix(1e9, 0)
	letters = map[rune]structs.CheckStatus{'p': structs.CheckPassing, 'w': structs.CheckWarning, 'c': structs.CheckCritical}
)

// play gives a result each second. It returns the status after each, in upper case where a restart is due.
func play(c workload.Check, adopted bool, results string) (statuses string) {
	c.Interval = time.Second
	v := newVerdict(c, adopted, start)
	for i, result := range results {
		if v = v.after(c, letters[result], start.Add(time.Duration(i)*time.Second)); v.callsForRestart(c) {
			statuses += strings.ToUpper(string(v.status[0]))
		} else {
			statuses += string(v.status[0])
		}
	}
	return statuses
}

func TestResultsInARowChangeAStatus(t *testing.T) {
	slow := workload.Check{SuccessBeforePassing: 2, FailuresBeforeWarning: 2, FailuresBeforeCritical: 3}
	must.Eq(t, "pwcp", play(workload.Check{}, false, "pwcp"))
	must.Eq(t, "cpppppwccp", play(slow, false, "ppcppcccpp"))
	must.Eq(t, "ppp", play(slow, true, "pcp"))
	must.Eq(t, "ccp", play(slow, true, "cpp"))
}

func TestARestartWaitsForItsGraceAndItsLimit(t *testing.T) {
	c := workload.Check{Restart: workload.CheckRestart{Limit: 2, Grace: 2 * time.Second}}
	must.Eq(t, "cccC", play(c, false, "cccc"))
	must.Eq(t, "ppcpwW", play(c, false, "ppcpww"))
	c.Restart.IgnoreWarnings = true
	must.Eq(t, "ppwww", play(c, false, "ppwww"))
}

func TestAServiceThatIsComingUpIsAskedEagerlyAtNoCost(t *testing.T) {
	c := workload.Check{Interval: time.Minute, Restart: workload.CheckRestart{Limit: 2}}
	v, now := newVerdict(c, false, start), start
	for range 20 {
		v, now = v.after(c, structs.CheckCritical, now), now.Add(eagerEvery)
		must.False(t, v.callsForRestart(c))
		must.Eq(t, now, v.nextRun(c, now.Add(-eagerEvery)))
	}
	v = v.after(c, structs.CheckPassing, now)
	must.Eq(t, structs.CheckPassing, v.status)
	must.Eq(t, now.Add(time.Minute), v.nextRun(c, now))
}
