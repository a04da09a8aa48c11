//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

const alertRules = examplesDir + "/alerts.yml"

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

// scrapeBusyCluster returns a server's and a client's metrics, after the events without which some counters are absent.
func scrapeBusyCluster(t *testing.T) string {
	w := harness.Start(t, harness.Options{ServerConfig: shortHeartbeats})
	w.Create(harness.Spec("db"), harness.Spec("shared", harness.MultiWriter))
	for id, flag := range map[string]string{"one": "noatime", "other": "nodiratime"} {
		job := harness.Service(id, "idle").Mount("data", "shared", harness.MultiWriter).On("b")
		job.Group.Volumes["data"].MountOptions = &api.CSIMountOptions{MountFlags: []string{flag}}
		w.Run(job)
		w.Until(id+" to be placed", func() bool { return len(w.Allocs(id)) > 0 })
	}
	w.Run(harness.Writer("db", "db").On("a"))
	w.AwaitWriter("db", "a", ever)
	w.Provider.Fence("a")
	w.PowerOff(w.A)
	w.Must(w.A.AwaitStatus(w.Ctx, "down"))
	_, err := w.API().SetNodeOutOfService(w.Ctx, w.A.NodeID(), true)
	w.Must(err)
	w.AwaitFree("db")

	var scraped strings.Builder
	for _, h := range []*cluster.Host{w.Servers[0], w.B} {
		w.Must(h.API().PrometheusMetrics(w.Ctx, &scraped))
	}
	return scraped.String()
}

func TestAlertsAndManualNameTheRealMetrics(t *testing.T) {
	t.Parallel()
	scraped := scrapeBusyCluster(t)

	manual, err := os.ReadFile("../docs/operations.md")
	must.NoError(t, err)
	test.Eq(t, captures(`(?m)^# TYPE (pannier_\w+)`, scraped), captures("`(pannier_\\w+)`", string(manual)))

	rules, err := os.ReadFile(alertRules)
	must.NoError(t, err)
	selectors := captures(`(pannier_\w+(?:\{[^}]*\})?)`, string(rules))
	must.SliceNotEmpty(t, selectors)
	for _, selector := range selectors {
		name, matchers, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "{")
		series := strings.Join(captures(`(?m)^(`+name+`[{ ].*)`, scraped), "\n")
		test.NotEq(t, "", series, test.Sprint("no agent exports ", name))
		for matcher := range strings.SplitSeq(strings.ReplaceAll(matchers, "!=", "="), ",") {
			test.StrContains(t, series, strings.TrimSpace(matcher))
		}
	}
}

func TestPrometheusAcceptsTheAlertRules(t *testing.T) {
	t.Parallel()
	output, err := exec.Command(testenv.RequireProgram(t, "promtool"), "check", "rules", alertRules).CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
}
