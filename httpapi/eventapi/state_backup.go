package eventapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
)

// stateBackupEvents tell of the end of each backup of the cluster's state, and of one that is missed in another way.
func stateBackupEvents(c *rest.Call, changes *state.Changes) (events []lazyEvent) {
	for _, change := range kept(changes.StateBackups) {
		row, was := change.After, change.Before.Running()
		kind, key := "StateBackupMissed", row.Schedule.Running
		switch ended := was != nil && row.Running() == nil && len(row.Recent) > 0 && row.Recent[0].ID == was.ID; {
		case ended && row.Recent[0].Error == "":
			kind, key = "StateBackupCompleted", was.ID
		case ended:
			kind, key = "StateBackupFailed", was.ID
		case row.Schedule.Missed == "" || row.Schedule.Missed == present.ValueOf(change.Before).Schedule.Missed:
			continue
		}
		events = append(events, lazyEvent{
			Event:   api.Event{Topic: api.TopicBackup, Type: kind, Key: key},
			allowed: c.Rights.Has(acl.Operator, acl.Read),
			payload: func() api.EventPayload { return api.EventPayload{StateBackups: present.StateBackups(row)} },
		})
	}
	return events
}
