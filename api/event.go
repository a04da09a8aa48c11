package api

import (
	"context"
	"net/http"
)

// Topic names the kind of object that an event is about.
type Topic string

// The topics.
const (
	TopicAll        Topic = "*"
	TopicVolume     Topic = "CSIVolume"
	TopicPlugin     Topic = "CSIPlugin"
	TopicJob        Topic = "Job"
	TopicAllocation Topic = "Allocation"
	TopicEvaluation Topic = "Evaluation"
	TopicDeployment Topic = "Deployment"
	TopicBackup     Topic = "Backup"
	TopicService    Topic = "Service"
	TopicNode       Topic = "Node"
)

// Events are those of one Raft entry. An empty one only shows that the stream lives.
type Events struct {
	Index  uint64   `json:",omitempty"`
	Events []*Event `json:",omitempty"`
}

// Event is a change to one object.
type Event struct {
	Topic                Topic
	Type, Key, Namespace string
	// FilterKeys match a subscription as Key does.
	FilterKeys []string
	Index      uint64
	Payload    EventPayload
}

// EventPayload holds the object, as its topic's field.
type EventPayload struct {
	Volume     *Volume              `json:",omitempty"`
	Plugin     *PluginStub          `json:",omitempty"`
	Job        *Job                 `json:",omitempty"`
	Allocation *Alloc               `json:",omitempty"`
	Evaluation *Eval                `json:",omitempty"`
	Deployment *Deployment          `json:",omitempty"`
	Node       *Node                `json:",omitempty"`
	Backup     *Backup              `json:",omitempty"`
	Service    *ServiceRegistration `json:",omitempty"`
	// BackupSchedule comes instead when a backup is missed.
	BackupSchedule *BackupSchedule `json:",omitempty"`
	// StateBackups comes with news of the cluster's own.
	StateBackups *StateBackups `json:",omitempty"`
	// History comes with a volume: the lines that this change added to its history.
	History []VolumeEvent `json:",omitempty"`
}

// Events passes changes from the index on to emit, until ctx ends or emit
// fails. Each topic is a Topic or Topic:key. None means all.
func (c *Client) Events(ctx context.Context, topics []string, index uint64, emit func(*Events) error) error {
	values := params("index", number(index))
	values["topic"] = topics
	return stream(ctx, c, request{method: http.MethodGet, path: path("event", "stream"), params: values}, func(batch *Events) error {
		if len(batch.Events) == 0 {
			return nil
		}
		return emit(batch)
	})
}
