package eventapi

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

const eventHeartbeat = 10 * time.Second

func (f *Feed) stream(c *rest.Call) (any, error) {
	from, badIndex := c.Params.Number("index")
	wanted, badTopic := parseTopics(c.Params.Values["topic"])
	if err := cmp.Or(badIndex, badTopic); err != nil {
		return nil, err
	}
	if err := c.Streams.Take(); err != nil {
		return nil, err
	}
	defer c.Streams.Give()
	past, later, cancel := f.subscribe(uint64(from))
	defer cancel()

	stream := eventStream{Call: c, from: uint64(from), wanted: wanted}
	err := c.Response.Emit(api.Events{})
	for i := 0; err == nil && i < len(past); i++ {
		err = stream.send(past[i])
	}
	heartbeat := time.NewTicker(eventHeartbeat)
	defer heartbeat.Stop()
	for err == nil {
		select {
		case changes, open := <-later:
			if !open {
				return nil, errs.Errorf(errs.Limit, "the event stream fell too far behind, or the state was replaced")
			}
			err = stream.send(changes)
		case <-heartbeat.C:
			err = cmp.Or(c.Authorize(), c.Response.Emit(api.Events{}))
		case <-c.Context.Done():
			err = c.Context.Err()
		}
	}
	return nil, err
}

// subscription holds the keys that are wanted of each topic. Either may be *.
type subscription map[api.Topic][]string

func parseTopics(given []string) (subscription, error) {
	if len(given) == 0 {
		given = []string{string(api.TopicAll)}
	}
	wanted := subscription{}
	for _, text := range given {
		topic, key, _ := strings.Cut(text, ":")
		if !slices.Contains(topics, api.Topic(topic)) {
			return nil, rest.Invalid("topic %.140q must be Topic or Topic:key, with a Topic among %q", text, topics)
		}
		wanted[api.Topic(topic)] = append(wanted[api.Topic(topic)], cmp.Or(key, "*"))
	}
	return wanted, nil
}

// topics ends with some of Nomad's, which tools ask for along with the others. They never have events.
var topics = []api.Topic{
	api.TopicAll, api.TopicVolume, api.TopicPlugin, api.TopicJob, api.TopicAllocation, api.TopicEvaluation, api.TopicDeployment, api.TopicNode, api.TopicBackup, api.TopicService,
	"NodePool", "HostVolume",
}

func (s subscription) wants(e *api.Event) bool {
	return slices.ContainsFunc(slices.Concat(s[api.TopicAll], s[e.Topic]), func(key string) bool {
		return key == "*" || key == e.Key || slices.Contains(e.FilterKeys, key)
	})
}

type eventStream struct {
	*rest.Call
	from   uint64
	wanted subscription
}

func (s eventStream) send(changes *state.Changes) error {
	// The token's rights are those of now, not of when the stream began.
	if err := s.Authorize(); err != nil || changes.Index < s.from {
		return err
	}
	batch := api.Events{Index: changes.Index}
	for _, n := range eventsOf(s.Call, changes, s.Snapshot()) {
		if n.allowed && s.wanted.wants(&n.Event) && (n.Namespace == "" || s.Asks(n.Namespace)) {
			n.Index, n.Payload = changes.Index, n.payload()
			batch.Events = append(batch.Events, &n.Event)
		}
	}
	if len(batch.Events) == 0 {
		return nil
	}
	return s.Response.Emit(batch)
}
