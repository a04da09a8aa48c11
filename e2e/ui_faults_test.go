//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestDashboardWithNoQuorum(t *testing.T) {
	t.Parallel()
	program := testenv.RequireBrowser(t)
	w := harness.New(t, harness.Options{Servers: 3, NoPlugin: true, Config: func(*cluster.Host) string { return aclsOnLoopback }})
	foundCluster(w)
	for _, server := range w.Servers {
		server.PowerOff()
	}
	alone := w.Servers[0]
	w.Must(alone.PowerOn())
	w.Until("its API", alone.Answering)

	d := dashboard{browser: openBrowser(t, program), w: w}
	d.do(chromedp.Navigate(alone.URL() + "/ui/token"))
	d.signIn(w.Access.Token)
	d.press("1")
	d.sees("#notice", "has no leader")
	d.sees("main", "has not caught up")
	for _, untruth := range []string{"0 volumes", "unknown", "All clear", "Live"} {
		must.StrNotContains(t, d.text("body"), untruth)
	}
	w.Must(w.Servers[1].PowerOn())
	d.sees("main", "Volumes by state")
	w.Must(w.Servers[2].PowerOn())
}

func TestDashboardThroughHandovers(t *testing.T) {
	t.Parallel()
	program := testenv.RequireBrowser(t)
	w := harness.New(t, harness.Options{NoPlugin: true, Features: provider.Features{Driver: cloudDriver}, ServerConfig: "min_heartbeat_ttl = \"1s\"\nheartbeat_grace = \"5s\""})
	// The only controller is on b.
	for h, kind := range map[*cluster.Host]string{w.A: "node", w.B: "monolith"} {
		w.Must(h.Configure(fmt.Sprintf("client {\ncsi_plugin %q {\ntype = %q\nendpoint = %q\n}\n}", harness.PluginID, kind, w.Provider.Socket(h.Name))))
	}
	w.Boot()
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 2))
	d := dashboard{browser: openBrowser(t, program), w: w}
	w.Create(harness.Spec("db"))
	d.do(chromedp.Navigate(w.Servers[0].URL() + "/ui/"))
	d.steps(t, []dashboardStep{
		{"lists a mount that hangs", dashboard.listsAHungMount},
		{"does not call a handover stuck", dashboard.callsNoHandoverStuck},
		{"ends the timeline of a stopped job", dashboard.endsTheTimeline},
		{"shows the wait for a controller", dashboard.showsTheWaitForAController},
		{"counts down for each volume", dashboard.countsDownForEach},
	})
}

func patientWriter() harness.Job {
	job := harness.Writer("db", "db")
	job.Task.KillTimeout = new(5 * time.Minute)
	return job
}

func (d dashboard) listsAHungMount() {
	heal := d.w.Provider.Inject("db", provider.Mount, hold)
	d.w.SetEligible(d.w.B, false)
	d.w.Run(patientWriter())
	d.sees(".item", "Waiting", "db node-publish on a", "to mount the volume")
	must.StrContains(d.t, d.w.CLI("volume", "status", "-stuck"), "db")
	heal()
	d.sees(".item", "All clear")
	d.w.SetEligible(d.w.B, true)
}

func (d dashboard) callsNoHandoverStuck() {
	w := d.w
	w.AwaitWriter("db", "a", ever)
	writer := w.A.Processes("/bin/worker", "write")[0]
	w.Must(w.A.Signal(writer, syscall.SIGSTOP))
	w.Drain(w.A)
	d.sees(".tiles", "Stuck\n0", "Changing\n1")
	d.sees(".item", "All clear")
	d.open("/ui/volumes/default/db")
	d.sees(".explain", "Under way", "the node to stop the tasks")
	must.False(d.t, w.Volume("db").Stuck)
	w.Must(w.A.Signal(writer, syscall.SIGCONT))
	w.AwaitWriter("db", "b", ever)
	w.Undrain(w.A)
}

func (d dashboard) endsTheTimeline() {
	w := d.w
	earlier, heal := len(w.Provider.Calls("db", provider.Attach)), w.Provider.Inject("db", provider.Attach, hold)
	w.Drain(w.B)
	w.AwaitCalls("db", provider.Attach, earlier+1)
	d.sees(".handover", "b → a", "Unfinished")
	w.StopJob("db")
	heal()
	d.sees(".heading", "Free")
	must.StrNotContains(d.t, d.text(".handover"), "Unfinished")
	w.Undrain(w.B)
}

func (d dashboard) showsTheWaitForAController() {
	w := d.w
	w.Run(patientWriter().On("a"))
	d.sees(".heading", "In use")
	w.Provider.Stop("b")
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 0, 1))
	w.StopJob("db")
	d.sees(".explain", "Waiting", "a healthy controller")
	w.Must(w.Provider.Serve("b"))
	d.sees(".heading", "Free")
	d.until(`document.querySelector('.handover [title^="Detach: Waiting for a controller"]')`)
}

func (d dashboard) countsDownForEach() {
	w := d.w
	w.Create(harness.Spec("leased"), harness.Spec("plain"))
	leased := harness.Writer("leased", "leased").On("a")
	leased.Group.Disconnect = &api.DisconnectStrategy{StopOnClientAfter: new(time.Hour)}
	w.Run(leased, harness.Writer("plain", "plain").On("a"))
	w.AwaitWriter("leased", "a", ever)
	w.AwaitWriter("plain", "a", ever)
	w.PowerOff(w.A)
	d.press("1")
	d.await("a countdown for each", func() bool {
		text := d.text(".fence")
		return strings.Contains(text, "leased\n") && strings.Contains(text, "plain\n") && strings.Count(text, "Forced detach in") >= 2
	})
	d.sees(".fence", "when the lease of its tasks runs out", "when max_wait_for_unmount has passed")
	w.Must(w.A.PowerOn())
}
