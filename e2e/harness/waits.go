//go:build linux

package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/provider"
)

// Await asks check until it returns nil.
func (w *World) Await(what string, check func() error) {
	w.t.Helper()
	w.Must(cluster.Await(w.Ctx, what, check))
}

// Until asks condition until it is true.
func (w *World) Until(what string, condition func() bool) {
	w.t.Helper()
	w.Await(what, func() error {
		if !condition() {
			return errors.New("it did not happen")
		}
		return nil
	})
}

// AwaitWriter waits for a writer of the volume that started on the node after the given time.
func (w *World) AwaitWriter(volume, node string, after time.Time) (found provider.WritePeriod) {
	w.t.Helper()
	w.Await("a writer of "+volume+" on "+node, func() error {
		for _, found = range w.Provider.WritePeriods(volume) {
			if found.Node == node && found.First.After(after) {
				return nil
			}
		}
		if v, _, err := w.API().Volume(w.Ctx, volume, api.Query{Stale: true}); err == nil {
			return errors.New(v.Summary)
		}
		return errors.New("there is none")
	})
	return found
}

// AwaitCalls waits until that many calls of the method have begun, and returns them all.
func (w *World) AwaitCalls(volume string, method provider.Method, count int) (calls []provider.Call) {
	w.t.Helper()
	w.Until(fmt.Sprintf("%d calls of %s for %s", count, method, volume), func() bool {
		calls = w.Provider.Calls(volume, method)
		return len(calls) >= count
	})
	return calls
}

// AwaitClaim waits for the volume to have a claim in that state on the node.
func (w *World) AwaitClaim(volume, node, state string) (found *api.Claim) {
	w.t.Helper()
	w.Await(fmt.Sprintf("a claim on %s to be %s on %s", volume, state, node), func() error {
		v, _, err := w.API().Volume(w.Ctx, volume, api.Query{})
		if err != nil {
			return err
		}
		for _, found = range v.Claims {
			if found.NodeName == node && found.State == state {
				return nil
			}
		}
		return errors.New(v.Summary)
	})
	return found
}

// AwaitFree waits until neither the cluster nor the provider has the volume in use.
func (w *World) AwaitFree(volume string) {
	w.t.Helper()
	w.Await(volume+" to be free", func() error { return cmp.Or(w.unclaimed("", volume), w.idle(volume)) })
}

// AwaitAllocs waits for exactly that many of the job's allocations to have the client status, and returns them.
func (w *World) AwaitAllocs(job, status string, count int) (found []*api.AllocStub) {
	w.t.Helper()
	w.Await(fmt.Sprintf("%d allocations of %s to be %s", count, job, status), func() error {
		all, _, err := w.API().JobAllocs(w.Ctx, job, api.Query{})
		found = slices.DeleteFunc(slices.Clone(all), func(a *api.AllocStub) bool { return a.ClientStatus != status })
		if err != nil || len(found) == count {
			return err
		}
		var seen []string
		for _, a := range all {
			seen = append(seen, fmt.Sprintf("%s on %s (%s)", a.ClientStatus, a.NodeName, lastEvent(a)))
		}
		return fmt.Errorf("they are %q", seen)
	})
	return found
}

func lastEvent(a *api.AllocStub) string {
	for _, task := range a.TaskStates {
		if n := len(task.Events); n > 0 {
			return task.Events[n-1].DisplayMessage
		}
	}
	return a.ClientDescription
}

// AwaitReason waits for the job to say that it waits for something, in words that include these.
func (w *World) AwaitReason(job string, words ...string) {
	w.t.Helper()
	w.Await(fmt.Sprintf("%s to say that it waits for %q", job, words), func() error {
		progress, _, err := w.API().JobProgress(w.Ctx, job, api.Query{})
		if err != nil {
			return err
		}
		var said string
		for _, wait := range progress.Waits {
			said += wait.Reason + "\n"
		}
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
			return fmt.Errorf("it says %q", said)
		}
		return nil
	})
}
