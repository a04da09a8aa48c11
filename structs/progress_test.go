package structs

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

func TestBackoffFollowsTheLengthOfTheOutage(t *testing.T) {
	for _, jitter := range []float64{0, 0.999} {
		var f *Failure
		var wait time.Duration
		for now := noon; now.Sub(noon) < 3*time.Hour; now = f.NextTry {
			f = Failed(f, errs.Errorf(errs.Final, "no"), now, jitter)
			wait = f.NextTry.Sub(now)
			must.Between(t, 80*time.Millisecond, wait, min(max(time.Second, now.Sub(noon)/5), MaxBackoff))
		}
		must.Between(t, 4*time.Minute, wait, MaxBackoff)
		must.Eq(t, noon, f.Since)
	}
	must.Eq(t, noon.Add(100*time.Millisecond), Failed(nil, errs.Errorf(errs.Uncertain, "?"), noon, 0).NextTry)
	must.Eq(t, noon.Add(MaxBackoff), Failed(nil, errs.Errorf(errs.Infeasible, "never"), noon, 0.5).NextTry)
}

func TestErrorKeepsItsClassWhenWrapped(t *testing.T) {
	wrapped := fmt.Errorf("attach: %w", &errs.Error{Class: errs.Final, Reason: errs.ReasonNoRoom, Message: "full"})
	must.Eq(t, &errs.Error{Class: errs.Final, Reason: errs.ReasonNoRoom, Message: "attach: full"}, errs.AsError(wrapped))
	must.Eq(t, errs.Internal, errs.ClassOf(fmt.Errorf("plain")))
}

func TestUnsentCallDoesNotProlongTheWaitForAnEarlierOne(t *testing.T) {
	first := Intent{Instance: "a", Deadline: noon}.Following(nil)
	unsent := &Failure{Err: errs.Error{Class: errs.Unavailable}}
	must.Nil(t, first.After(unsent))
	second := Intent{Instance: "a", Deadline: noon.Add(time.Hour)}.Following(first.After(&Failure{Err: errs.Error{Class: errs.Uncertain}}))
	must.Eq(t, noon, second.After(unsent).Deadline)
	must.Nil(t, second.After(&Failure{Err: errs.Error{Class: errs.Final}}))
}

func TestHistoryIsBoundedAndFoldsRetries(t *testing.T) {
	h := &History{}
	add := func(e VolumeEvent) (added bool) { h, added = h.With(e); return added }
	for i := range 80 {
		must.True(t, add(VolumeEvent{Kind: EventTaken, Alloc: AllocID(fmt.Sprint(i))}))
	}
	must.Len(t, maxEvents, h.Events.All())
	must.Eq(t, "30", h.Events.All()[0].Alloc)

	for try := 1; try <= 100; try++ {
		added := add(VolumeEvent{Kind: EventFailed, At: noon, Step: StepModify, Count: try, Detail: fmt.Sprint("request ", try)})
		must.Eq(t, try <= distinctFailures, added)
	}
	must.Eq(t, VolumeEvent{Kind: EventFailed, At: noon, Step: StepModify, Count: 96, Detail: "request 100"}, h.Events.All()[maxEvents-1])
}
