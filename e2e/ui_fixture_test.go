//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

const (
	markupName  = `<img src=x onerror=alert(1)>"'&amp;?#%`
	markupError = `<b onclick=alert(2)>bold`
	// spares make the list of volumes longer than a page.
	spares = 50
)

// A dashboard is a browser, and a cluster with ACLs in which plenty is wrong.
type dashboard struct {
	browser
	w *harness.World
	// healDetach lets the volume orders-db leave node-b.
	healDetach func()
}

func startDashboard(t *testing.T) dashboard {
	program := testenv.RequireBrowser(t)
	w := harness.New(t, harness.Options{
		Clients: []string{"node-a", "node-b", "node-c", "node-d"}, Features: provider.Features{Driver: cloudDriver, MaxVolumes: 8},
		ServerConfig: "min_heartbeat_ttl = \"1s\"\nheartbeat_grace = \"5s\"",
		Config:       func(*cluster.Host) string { return aclsOnLoopback },
	})
	foundCluster(w)
	lost := w.Host("node-c")
	w.Provider.Stop("node-d")
	for _, h := range []*cluster.Host{w.A, w.B, lost, w.Host("node-d")} {
		w.Must(h.PowerOn())
		w.Must(h.AwaitStatus(w.Ctx, "ready"))
	}
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 3, 3))

	w.Create(harness.Spec("ledger"))
	w.Run(harness.Writer("ledger", "ledger").On(lost.Name))
	w.AwaitAllocs("ledger", "running", 1)
	w.PowerOff(lost)
	w.SetEligible(lost, false)

	d := dashboard{browser: openBrowser(t, program), w: w}
	d.createIdleVolumes()
	d.healDetach = moveThenStick(w, "orders-db")
	d.visit("/")
	w.Must(lost.AwaitStatus(w.Ctx, "down"))
	return d
}

func (d dashboard) createIdleVolumes() {
	w := d.w
	w.Must(w.API().ApplyNamespace(w.Ctx, &api.Namespace{Name: "team"}))
	w.Create(inTeam("invoices"), harness.Spec(markupName))
	for i := range spares {
		w.Create(harness.Spec(fmt.Sprintf("spare-%02d", i)))
	}
	// The plugin's refusal quotes the parameter.
	_, err := w.API().ModifyVolume(w.Ctx, markupName, api.ModifyRequest{Parameters: map[string]string{markupError: "1"}})
	must.ErrorContains(d.t, err, markupError)
}

func inTeam(id string) *api.VolumeSpec {
	spec := harness.Spec(id)
	spec.Namespace = "team"
	return spec
}

// moveThenStick hands a volume over from A to B, and then fails to detach it on its way back.
func moveThenStick(w *harness.World, id string) (heal func()) {
	w.Create(harness.Spec(id))
	w.StartOnA(harness.Writer("orders", id), id)
	w.Provider.Inject(id, provider.Attach, provider.Trouble{Delay: 120 * time.Millisecond})
	w.Provider.Inject(id, provider.Detach, provider.Trouble{Delay: 80 * time.Millisecond})
	w.Drain(w.A)
	w.AwaitWriter(id, w.B.Name, ever)
	w.Undrain(w.A)
	heal = w.Provider.Inject(id, provider.Detach, provider.Trouble{Code: codes.Internal})
	w.Drain(w.B)
	w.AwaitClaim(id, w.B.Name, "node-detached")
	return heal
}

// visit goes through a client agent, which has to pass every read on.
func (d dashboard) visit(path string) { d.do(chromedp.Navigate(d.w.A.URL() + path)) }

// open changes the address as the Back button does, which is quicker than loading the page again.
func (d dashboard) open(path string) {
	d.until(fmt.Sprintf(`history.pushState(null, '', %q) || dispatchEvent(new PopStateEvent('popstate'))`, path))
}

func (d dashboard) signIn(secret string) {
	d.do(chromedp.SendKeys(chromedp.CSS("input[name=secret]"), secret+kb.Enter))
}

func (d dashboard) grant(name, rules string) *api.ACLToken {
	_, err := d.w.API().ApplyACLPolicy(d.w.Ctx, &api.ACLPolicy{Name: name, Rules: rules})
	must.NoError(d.t, err)
	token, err := d.w.API().CreateACLToken(d.w.Ctx, &api.ACLToken{Name: name, Type: api.TokenClient, Policies: []string{name}})
	must.NoError(d.t, err)
	return token
}

func policyInManual(t *testing.T) string {
	manual, err := os.ReadFile("../docs/dashboard.md")
	must.NoError(t, err)
	_, rest, _ := strings.Cut(string(manual), "```hcl")
	rules, _, _ := strings.Cut(rest, "```")
	return rules
}

// fits checks that nothing of the page, or of its dialog, is wider than a phone.
func (d dashboard) fits(name string) {
	d.t.Helper()
	d.resize(360, 740)
	defer d.resize(1280, 800)
	d.until(`document.querySelector('.card') && !document.body.innerText.includes('Loading')`)
	d.screenshot("phone-" + name)
	tooWide := evaluate[[]string](d.browser,
		`[...document.querySelectorAll('body *')].filter((e) =>
			e.getBoundingClientRect().right > (e.closest('.card')?.getBoundingClientRect().right ?? 360) || e.scrollWidth > 360).map((e) => e.outerHTML)`)
	must.SliceEmpty(d.t, tooWide, must.Sprint(name, ": ", tooWide))
}

// steps share one cluster and one tab, and each goes on from the last.
func (d dashboard) steps(t *testing.T, steps []dashboardStep) {
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { d.t = t; step.run(d) }) {
			return
		}
	}
}

type dashboardStep struct {
	name string
	run  func(dashboard)
}
