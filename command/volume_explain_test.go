package command

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

func TestExplainCountsAgesByTheServersClock(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 0, 0, 0, time.Local)
	const node, alloc = "4118047b-fc03-4812-8e90-0fbfd02fff52", "04ad95e9-9117-409e-b16e-57dc57d529a9"
	s := replying(t, map[string]any{
		"/v1/volumes": []api.VolumeStub{{ID: "db", Namespace: "default"}},
		"/v1/volume/csi/db/explain": api.Explanation{ID: "db", Now: now, Stuck: true, Summary: "It waits.", Steps: []*api.PendingStep{{
			VolumeID: "db", Step: "node-unpublish", NodeID: node, NodeName: "a", AllocID: alloc, JobID: "pg",
			Since: now.Add(-90 * time.Second), WaitsFor: "a node that is down",
			Failure:  &api.Failure{Error: "busy\nStep free: forged", Class: "uncertain", Attempts: 7, Since: now.Add(-time.Minute), NextTry: now.Add(3 * time.Second)},
			Fence:    &api.Fence{Ground: "timeout", At: now.Add(270 * time.Second)},
			Remedies: []api.Remedy{{Advice: "If it is off, say so.", Command: "pannier node out-of-service a"}},
		}}},
	})
	must.Eq(t, `Volume db is held up.
It waits.

Step node-unpublish: unmounting on the node
  Progress       [node-unpublish] > controller-unpublish > free
  Since          1m30s ago, at 02:58:30
  Volume         db
  Node           4118047b (a)
  Allocation     04ad95e9 of job pg
  Waits for      a node that is down
  Last error     busy\nStep free: forged
  Tried          7 times in 1m; the last call may yet have worked
  Next try       in 3s
  Forced detach  in 4m30s, at 03:04:30: that is the end of max_wait_for_unmount

  What you can do:
  - If it is off, say so.
      pannier node out-of-service a
`, s.ok("volume explain db"))
}
