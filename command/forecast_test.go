package command

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

func TestJobValidateForecastsWithNoAgent(t *testing.T) {
	user := offline(t).typing(`job "j" {
  group "g" {
    disconnect { stop_on_client_after = "10s" }
    volume "data" {
      type            = "csi"
      source          = "db"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    volume "logs" {
      type   = "host"
      source = "var-log"
    }
    task "t" {
      driver       = "exec"
      kill_timeout = "5m"
      config { command = "/bin/db" }
    }
  }
}`)
	must.Eq(t, `Job validation successful

Volume "data" of group "g" (db), if its node dies
  It moves after about 15s, when its lease has run out.
  This goes by the job alone, and assumes that other nodes reach the volume.

Volume "logs" of group "g" (var-log), if its node dies
  It stays with its node, and is out of reach until that is back.
`, user.ok("job validate -"))
}

func TestExplainGivesHoldersThatFareAlikeOneForecast(t *testing.T) {
	on := func(node, summary string) *api.Forecast {
		return &api.Forecast{NodeID: node, NodeName: node, Summary: summary}
	}
	s := replying(t, map[string]any{
		"/v1/volumes": []api.VolumeStub{{ID: "db", Namespace: "default"}},
		"/v1/volume/csi/db/explain": api.Explanation{ID: "db", Forecasts: []*api.Forecast{
			on("a", "It moves."), on("b", "It waits."), on("a", "It moves."), on("c", "It moves."),
		}},
	})
	must.StrHasSuffix(t, "If node a or c dies\n  It moves.\n\nIf node b dies\n  It waits.\n", s.ok("volume explain db"))
}
