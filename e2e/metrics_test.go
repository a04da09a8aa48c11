//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

const alertRules, storageBoard = examplesDir + "/alerts.yml", examplesDir + "/grafana-storage.json"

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
	// With no root a mount may be restricted further, but its flags for access times are locked.
	for id, flag := range map[string]string{"one": "nosuid", "other": "noexec"} {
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
	w.Until("a volume to be measured", func() bool { return w.Volume("shared").Usage != nil })
	w.CLI("backup", "create", "shared")

	var scraped strings.Builder
	for _, h := range []*cluster.Host{w.Servers[0], w.B} {
		w.Must(h.API().PrometheusMetrics(w.Ctx, &scraped))
	}
	return scraped.String()
}

func TestAlertsAndManualNameTheRealMetrics(t *testing.T) {
	t.Parallel()
	scraped := scrapeBusyCluster(t)

	manual, err := os.ReadFile("../docs/metrics.md")
	must.NoError(t, err)
	test.Eq(t, captures(`(?m)^# TYPE (pannier_\w+)`, scraped), captures("`(pannier_\\w+)`", string(manual)))

	rules, err := os.ReadFile(alertRules)
	must.NoError(t, err)
	board, err := os.ReadFile(storageBoard)
	must.NoError(t, err)
	selectors := append(captures(`(pannier_\w+(?:\{[^}]*\})?)`, string(rules)), captures(`((?:pannier|nomad)_\w+)`, string(board))...)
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

func TestPrometheusAcceptsTheBoardsQueries(t *testing.T) {
	t.Parallel()
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must.NoError(t, json.Unmarshal(value(os.ReadFile(storageBoard))(t), &board))
	rules := "groups:\n- name: board\n  rules:\n"
	for i, panel := range board.Panels {
		must.SliceNotEmpty(t, panel.Targets)
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - record: query_%d_%d\n    expr: %q\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	must.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
	output, err := exec.Command(testenv.RequireProgram(t, "promtool"), "check", "rules", file).CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
}

func TestUsageIsShownUnderNomadsNames(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	w.Create(harness.Spec("db"))
	w.Run(harness.Service("db", "keep", "/data/journal").Mount("data", "db", harness.SingleWriter))
	id, sdk := w.AwaitAllocs("db", "running", 1)[0].ID, sdkAt(t, w, w.A, "")
	w.Until("the volume to be measured", func() bool { return w.Volume("db").Usage != nil })

	used := value(sdk.Allocations().Stats(&nomad.Allocation{ID: id, NodeID: w.A.NodeID()}, nil))(t)
	must.Positive(t, used.Tasks["task"].ResourceUsage.MemoryStats.RSS)
	must.Eq(t, used.ResourceUsage.MemoryStats, used.Tasks["task"].ResourceUsage.MemoryStats)
	host := value(sdk.Nodes().Stats(w.A.NodeID(), nil))(t)
	must.Between(t, 1, host.Memory.Used, host.Memory.Total)
	must.Between(t, 1, host.AllocDirStats.Used, host.AllocDirStats.Size)
	must.SliceNotEmpty(t, host.CPU)
	says(t, w, true, "alloc status "+id, "Task Usage", "MHz", "Volume Usage", "Inodes")
	says(t, w, true, "node status a", "Host Resource Utilization", "Volume Usage")

	var scraped strings.Builder
	for _, h := range []*cluster.Host{w.Servers[0], w.A} {
		w.Must(h.API().PrometheusMetrics(w.Ctx, &scraped))
	}
	for _, series := range []string{
		`nomad_client_allocs_memory_rss{alloc_id="` + id + `",host="a",job="db",namespace="default",task="task",task_group="group"}`,
		`nomad_client_allocations_running{datacenter="dc1",host="a"`, `nomad_client_host_cpu_idle{cpu="cpu0"`,
		`job="db",namespace="default",task_group="group"} 1`, `pannier_volume_used_inodes{namespace="default",plugin="test",volume="db"}`,
	} {
		test.StrContains(t, scraped.String(), series)
	}
}

func TestAScrapeNamesNoJobWithACLsUnlessAskedTo(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Options{Config: func(h *cluster.Host) string {
		return fmt.Sprintf("%s\ntelemetry { publish_allocation_metrics = %t }", aclsOnLoopback, h.Name == "b")
	}})
	foundCluster(w)
	for _, h := range []*cluster.Host{w.A, w.B} {
		w.Must(h.PowerOn())
		w.Run(harness.Service("secret-"+h.Name, "idle").On(h.Name))
		w.AwaitAllocs("secret-"+h.Name, "running", 1)
	}
	for _, h := range []*cluster.Host{w.Servers[0], w.A, w.B} {
		w.Until(h.Name+" to name a job only if it was asked to", func() bool {
			var scraped strings.Builder
			w.Must(h.API().PrometheusMetrics(w.Ctx, &scraped))
			return strings.Contains(scraped.String(), "secret-") == (h == w.B) &&
				strings.Contains(scraped.String(), "nomad_nomad_job_status_running") == (h == w.Servers[0])
		})
	}
}
