package httpapi

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

// follow streams the events after the present state. The channel is closed when the stream ends.
func (a *agent) follow(client *api.Client, topics ...string) <-chan *api.Event {
	events, from := make(chan *api.Event, 1000), a.index()+1
	ctx, cancel := context.WithCancel(a.ctx)
	go func() {
		defer close(events)
		_ = client.Events(ctx, topics, from, func(batch *api.Events) error {
			for _, event := range batch.Events {
				events <- event
			}
			return nil
		})
	}()
	a.t.Cleanup(func() {
		cancel()
		for range events {
		}
	})
	return events
}

func TestEventsFollowAVolume(t *testing.T) {
	t.Parallel()
	a := start(t)
	events := a.follow(a.Client, "CSIVolume:db", "CSIVolume:gone")
	a.register("default", "other", "db", "gone")
	a.run("default", "job", "db")
	got(a.DeregisterVolume(a.ctx, "gone", false))

	var story []string
	for event := range events {
		story = append(story, event.Key+" "+event.Type)
		must.Nil(t, event.Payload.Volume.Secrets)
		for _, line := range event.Payload.History {
			story = append(story, line.Kind)
		}
		if event.Type == "CSIVolumeDeregistered" {
			break
		}
	}
	must.RegexMatch(t, regexp.MustCompile(
		"^db CSIVolumeRegistered registered gone CSIVolumeRegistered registered db CSIVolumeClaim .*taken.* attached db CSIVolumeClaim mounted gone CSIVolumeDeregistered$",
	), strings.Join(story, " "))
}

func TestEventsObeyTheTokenAsItIsNow(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	token := a.grant(`namespace "default" { policy = "read" }`)
	events := a.follow(a.as(token.SecretID).In(api.AllNamespaces))
	a.register("hidden", "db")
	a.run("hidden", "job", "db")
	got(a.SetNodeEligible(a.ctx, testNode, false))
	a.register("default", "shown")
	must.Eq(t, "shown", (<-events).Key)

	must.NoError(t, a.DeleteACLToken(a.ctx, token.AccessorID))
	a.register("default", "late")
	must.Nil(t, <-events)
}

func TestLogs(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	a.register("default", "db")
	id := a.run("default", "job", "db").ID

	var text strings.Builder
	must.NoError(t, a.Logs(a.ctx, id, api.LogQuery{Task: "t", Stderr: true, FromEnd: true, Offset: 7}, &text))
	must.Eq(t, "stderr=true end=true offset=7\n", text.String())
	must.Eq(t, "stderr=false end=false offset=0\n", a.raw("GET /v1/client/fs/logs/"+id+"?task=t&plain=true", "").body)
	refused(t, http.StatusBadRequest, `["t"]`, a.Logs(a.ctx, id, api.LogQuery{Task: "../t"}, io.Discard))
	reader := a.as(a.grant(`namespace "default" { policy = "read" }`).SecretID)
	refused(t, http.StatusForbidden, "read-logs", reader.Logs(a.ctx, id, api.LogQuery{Task: "t"}, io.Discard))

	token := a.grant(`namespace "default" { capabilities = ["read-logs"] }`)
	err := a.as(token.SecretID).Logs(a.ctx, id, api.LogQuery{Task: "t", Follow: true}, writerFunc(func() {
		_ = a.DeleteACLToken(a.ctx, token.AccessorID) // it fails from the second frame on
	}))
	must.ErrorContains(t, err, "broke")
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }
