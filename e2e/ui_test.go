//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func TestDashboard(t *testing.T) {
	t.Parallel()
	startDashboard(t).steps(t, []dashboardStep{
		{"asks for a token", dashboard.asksForAToken},
		{"puts trouble first", dashboard.putsTroubleFirst},
		{"explains a stuck volume", dashboard.explainsAStuckVolume},
		{"accounts for every millisecond", dashboard.accountsForTime},
		{"tells a wait from a failure", dashboard.tellsAWaitFromAFailure},
		{"follows the system's theme", dashboard.followsTheTheme},
		{"searches and pages by keyboard", dashboard.searchesAndPages},
		{"keeps the reader's place", dashboard.keepsThePlace},
		{"shows what matched", dashboard.showsWhatMatched},
		{"goes by the servers' clock", dashboard.goesByTheServersClock},
		{"says what is not safe", dashboard.saysWhatIsNotSafe},
		{"keeps text as text", dashboard.keepsTextAsText},
		{"shows nodes and plugins", dashboard.showsNodesAndPlugins},
		{"fits a phone", dashboard.fitsAPhone},
		{"has remedies that run", dashboard.hasRemediesThatRun},
		{"updates live", dashboard.updatesLive},
		{"obeys the token", dashboard.obeysTheToken},
		{"pages through any IDs", dashboard.pagesThroughAnyIDs},
		{"says when it is not live", dashboard.saysWhenItIsNotLive},
	})
}

func (d dashboard) asksForAToken() {
	d.sees("main", "A token is needed")
	d.screenshot("token")
	d.signIn("not-a-token")
	d.sees("main", "the token is unknown or has expired")
	d.signIn(d.grant("viewer", policyInManual(d.t)).SecretID)
	d.sees("#live", "Live")
	must.Eq(d.t, d.w.A.URL()+"/ui/", evaluate[string](d.browser, "location.href"))
}

func (d dashboard) putsTroubleFirst() {
	d.sees(".card:first-of-type",
		"orders-db controller-unpublish on node-b", "injected fault", "ledger node-unpublish on node-c",
		"node-c holds 1 volume", "Forced detach in", "pannier node out-of-service "+d.w.Host("node-c").NodeID(), "Plugin test")
	d.sees(".tiles", "Stuck\n3", fmt.Sprintf("Free\n%d", spares+1))
	d.sees("table", "Alive", "Leader")
	d.screenshot("overview")
}

func (d dashboard) explainsAStuckVolume() {
	d.follow("orders-db")
	d.sees(".summary", d.w.Volume("orders-db").Summary)
	d.sees(".pipeline .bad[aria-current]", "Detach")
	d.sees(".pipeline .busy[aria-current]", "Claim")
	d.sees(".handover", "From node-b", "Failing and retrying", "node-a → node-b", "To node-a")
	d.sees("aside", "Provider’s ID", "Detaching")
	d.screenshot("volume")

	// The finished handover's two slow calls are the provider's, and the parts add up to the whole.
	rows := evaluate[map[string][]float64](d.browser, `Object.fromEntries(
		[...document.querySelectorAll('.handover')[1].querySelectorAll('summary, [role=row]')].map((row) => [
			row.querySelector('[role=rowheader]')?.textContent ?? row.tagName,
			[...row.querySelectorAll('.figure')].map(({textContent: text}) => (parseFloat(text) || 0) * (text.endsWith(' s') ? 1000 : 1))]))`)
	must.GreaterEq(d.t, 80, rows["Detach"][0])
	must.GreaterEq(d.t, 120, rows["Attach"][0])
	must.Positive(d.t, rows["In all"][1])
	must.InDelta(d.t, rows["SUMMARY"][0], rows["In all"][0]+rows["In all"][1]+rows["In all"][2], 20)

	d.do(chromedp.Focus(chromedp.CSS(`button[data-copy^="pannier volume detach -namespace default orders-db"]`)))
	d.press(kb.Enter)
	d.sees(":focus", "Copied")
	d.press("/")
	d.do(chromedp.KeyEvent("v", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	must.Eq(d.t, "pannier volume detach -namespace default orders-db "+d.w.B.NodeID(), evaluate[string](d.browser, "document.activeElement.value"))
}

// accountsForTime gives the timeline histories that would take minutes to bring about.
func (d dashboard) accountsForTime() {
	event := func(ms int64, kind, node, alloc string, took time.Duration) api.VolumeEvent {
		return api.VolumeEvent{At: time.UnixMilli(ms), Kind: kind, NodeID: node, AllocID: alloc, Took: took * time.Millisecond}
	}
	for want, history := range map[string][]api.VolumeEvent{
		"a>b waiting 900, pannier 1, failing 90, provider 9, pannier 1, pannier 1, provider 8, pannier 3, provider 7": {
			event(0, "release-wanted", "a", "1", 0), event(0, "waiting", "b", "2", 0), event(900, "forced", "a", "1", 0),
			event(901, "detaching", "a", "", 0), event(905, "failed", "a", "", 0), event(1000, "detached", "a", "", 9),
			event(1001, "freed", "a", "1", 0), event(1001, "taken", "b", "2", 0), event(1001, "attaching", "b", "", 0),
			event(1010, "attached", "b", "", 8), event(1020, "mounted", "b", "2", 7),
		},
		"a>a task 6, provider 4, pannier 2, pannier 3, provider 5": {
			event(0, "release-wanted", "a", "1", 0), event(10, "unmounted", "a", "1", 4), event(12, "freed", "a", "1", 0),
			event(12, "taken", "a", "2", 0), event(20, "mounted", "a", "2", 5), event(1500, "mounted", "a", "2", 5),
		},
		">b failing 1995 | >a pannier 8, provider 2": {
			event(0, "freed", "c", "0", 0), event(0, "taken", "a", "1", 0), event(5, "taken", "b", "2", 0),
			event(7, "failed", "b", "2", 0), event(10, "mounted", "a", "1", 2),
		},
	} {
		encoded, err := json.Marshal(history)
		must.NoError(d.t, err)
		must.Eq(d.t, want, evaluate[string](d.browser, fmt.Sprintf(`import('/ui/assets/handovers.js').then(({handovers}) => handovers(%s, [{AllocID: '2', State: 'taken'}], 2000).map(
			(m) => (m.from?.NodeID ?? '') + '>' + m.to.NodeID + ' ' + m.stretches.map((s) => s.owner + ' ' + Math.round(s.length)).join(', ')).join(' | '))`, encoded)))
	}
}

func (d dashboard) tellsAWaitFromAFailure() {
	failure := &api.Failure{Error: "busy", Attempts: 1, Since: time.Now()}
	for _, c := range []struct {
		step        api.PendingStep
		badge, next string
	}{
		{api.PendingStep{Status: api.StepFailing, Failure: failure}, "Failing", "The next try is due"},
		{api.PendingStep{Status: api.StepUnderWay, WaitsFor: "the node"}, "Under way", "Waits for the node"},
		{api.PendingStep{Status: api.StepWaiting, Failure: failure, WaitsFor: "a healthy controller"}, "Waiting", "when the wait is over"},
	} {
		encoded, err := json.Marshal(c.step)
		must.NoError(d.t, err)
		text := evaluate[string](d.browser, fmt.Sprintf(`import('/ui/assets/status.js').then(({stepBadge, stepCause}) =>
			[stepBadge(%s), stepCause(%[1]s)].flat(Infinity).map((e) => e?.textContent).join(' '))`, encoded))
		must.StrHasPrefix(d.t, c.badge, text)
		must.StrContains(d.t, text, c.next)
	}
}

func (d dashboard) followsTheTheme() {
	const isDark = `parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4)) < 64`
	d.open("/ui/volumes/default/ledger")
	d.sees("main", "Forced detach in")
	d.prefer("dark")
	d.until(isDark)
	d.sees("#theme", "Light")
	d.screenshot("dark")
	d.do(chromedp.Click(chromedp.CSS("#theme")))
	d.until("!(" + isDark + ")")
	d.prefer("light")
}

func (d dashboard) searchesAndPages() {
	const rows = `document.querySelectorAll('tbody tr').length`
	d.press("2")
	d.until(rows + " === 50")
	d.screenshot("volumes")
	d.follow("Next")
	d.sees("main", "spare-49", "team / invoices", "51–54")
	d.follow("Previous")
	d.sees("main", "spare-00", "1–50")

	d.press("/ARE-1")
	d.until(rows + " === 10")
	d.press("7")
	d.until(rows + " === 1")
	d.press(kb.Escape + "j" + kb.Enter)
	d.sees("main", "spare-17", "Free: nothing claims it")
	d.until("history.back() || true")
	d.until(rows + ` === 1 && document.querySelector('input').value === 'ARE-17'`)

	// In a list of choices, a letter picks one.
	d.press("2/" + kb.Tab + "s")
	d.until(rows + ` === 3 && location.search === '?state=stuck'`)
}

func (d dashboard) keepsTextAsText() {
	const noMarkup = `!document.querySelector('main :is(img, b, script)')`
	d.sees("tbody", markupName, markupError)
	d.until(noMarkup)
	d.follow(markupName)
	d.sees("h1", markupName)
	d.sees(".error", markupError)
	d.until(noMarkup)
	d.screenshot("markup")
	d.visit("/ui/volumes/default/" + url.PathEscape(markupError))
	d.sees("main", "volume not found", markupError)
	d.until(noMarkup)
}

func (d dashboard) showsNodesAndPlugins() {
	d.press("3")
	d.sees("tbody", "node-a", "Ready", "0 of 8", "node-c", "Down", "1 of 8")
	d.screenshot("nodes")
	d.follow("node-c")
	d.sees("main", "ledger", "Forced detach in", "its node is down", "1 of 8")
	d.screenshot("node")
	d.press("4")
	d.sees("tbody", "Degraded", "2 of 3 healthy")
	d.screenshot("plugins")
	d.press("j" + kb.Enter)
	d.sees("main", "Controllers", "node-b", "1 of 8", "snapshot")
	d.screenshot("plugin")
}

func (d dashboard) fitsAPhone() {
	for name, path := range map[string]string{
		"overview": "", "volumes": "volumes?state=stuck", "volume": "volumes/default/orders-db",
		"nodes": "nodes", "node": "nodes/" + d.w.Host("node-c").NodeID(), "plugin": "plugins/test",
	} {
		d.open("/ui/" + path)
		d.fits(name)
	}
}

func (d dashboard) updatesLive() {
	d.open("/ui/volumes/default/orders-db")
	d.sees(".heading", "Stuck")
	d.do(chromedp.Focus(chromedp.CSS(".history summary")))
	d.press(kb.Enter)
	d.healDetach()
	_, _ = d.w.API().DetachVolume(d.w.Ctx, "orders-db", d.w.B.NodeID(), false) // only to cut the back-off short
	d.sees(".pipeline .ok[aria-current]", "In use")
	d.sees(".handover", "node-b → node-a")
	d.until(`document.activeElement.matches('.history[open] summary')`)
	d.screenshot("healed")
}

func (d dashboard) obeysTheToken() {
	w := d.w
	token := d.grant("on-call", `namespace "team" { policy = "read" }`)
	d.follow("Token")
	d.sees("main", "viewer")
	d.signIn(token.SecretID)
	d.sees("main", "on-call")

	d.press("1")
	d.sees("main", "All clear", "1 volume", "cannot see plugins", "needs node:read")
	d.screenshot("limited")
	d.open("/ui/volumes/default/ledger")
	d.sees("main", "This token is not enough")
	d.press("2")
	d.sees("tbody", "invoices")
	must.StrNotContains(d.t, d.text("main"), "ledger")

	must.NoError(d.t, w.API().DeleteACLToken(w.Ctx, token.AccessorID))
	w.Create(inTeam("receipts"))
	d.sees("main", "the token is unknown or has expired")
	must.StrNotContains(d.t, d.text("main"), "invoices")
	d.signIn(w.Access.Token)
	d.sees("tbody", "orders-db")
}

func (d dashboard) saysWhenItIsNotLive() {
	d.press("3")
	d.sees("tbody", "node-a")
	d.press("2")
	d.sees("#live", "Live")

	d.w.Must(d.w.A.SignalAgent(syscall.SIGSTOP))
	// The request that is out would be given up on only much later, and with other words.
	d.sees("#notice", "slow to answer")
	d.sees("#live", "Not live")
	d.w.Must(d.w.A.SignalAgent(syscall.SIGCONT))
	d.until(`document.querySelector('#live').innerText === 'Live' && !document.querySelector('.stale')`)

	d.w.PowerOff(d.w.A)
	d.sees("#notice", "may be out of date", "The agent does not answer")
	d.press("3")
	d.sees(".stale tbody", "node-a")
	d.press("2")
	for _, hidden := range []bool{true, false} {
		d.until(fmt.Sprintf(`Object.defineProperty(document, 'hidden', {value: %t, configurable: true}).dispatchEvent(new Event('visibilitychange'))`, hidden))
	}
	d.sees("#notice", "What you see is from", "The agent does not answer")
	d.sees(".stale tbody", "orders-db")
	d.screenshot("outage")
}

func (d dashboard) keepsThePlace() {
	d.open("/ui/volumes")
	d.until(`document.querySelector('[data-focus=Next]')`)
	d.do(chromedp.Focus(chromedp.CSS("[data-focus=Next]")))
	scroll := evaluate[float64](d.browser, "scrollY")
	must.Positive(d.t, scroll)
	d.press(kb.Enter)
	d.sees("main", "51–54")
	d.until("history.back() || true")
	d.sees("main", "1–50")
	d.until(fmt.Sprintf("document.activeElement.innerText === 'Next' && scrollY === %v", scroll))
}

func (d dashboard) showsWhatMatched() {
	disk := d.w.Volume("spare-33").ExternalID
	d.open("/ui/volumes?search=" + disk)
	d.sees("tbody", "spare-33", "Provider’s ID: "+disk)
	d.sees("mark", disk)
	node := d.w.B.NodeID()[24:]
	d.open("/ui/nodes?search=" + node)
	d.sees("tbody", "node-b")
	d.sees("mark", node)
	d.open("/ui/volumes?search=ORDERS")
	d.until(`document.querySelector('a mark')?.innerText === 'orders'`)
}

func (d dashboard) goesByTheServersClock() {
	const threeDaysFast = `{const real = Date.now; Date.now = () => real() + 3 * 864e5;
		Object.defineProperty(performance, 'timeOrigin', {value: performance.timeOrigin + 3 * 864e5})}`
	_, err := chromedp.Call(d.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: threeDaysFast})
	must.NoError(d.t, err)
	// No reply of this page has the time in its body.
	d.visit("/ui/volumes?search=spare-00")
	d.until(`/Unused for (\d+m )?\d+s/.test(document.querySelector('tbody')?.innerText)`)
}

func (d dashboard) saysWhatIsNotSafe() {
	d.press("1")
	d.sees(".risk", fmt.Sprint(spares+4, " No recent backup"), "None that can leave its node would wait")
	d.until(`document.querySelector('details.risk').textContent.includes('orders-db: it has no backup')`)
	d.open("/ui/volumes?state=stuck")
}

func (d dashboard) hasRemediesThatRun() {
	w := d.w
	_, err := w.API().In("team").ModifyVolume(w.Ctx, "invoices", api.ModifyRequest{Parameters: map[string]string{"unknown": "1"}})
	must.Error(d.t, err)
	d.open("/ui/volumes/team/invoices")
	d.sees(".command", "-withdraw")
	for _, command := range evaluate[[]string](d.browser, `[...document.querySelectorAll('.explain [data-copy]')].map((b) => b.dataset.copy)`) {
		w.CLI(strings.Fields(command)[1:]...)
	}
	d.sees(".heading", "Free")
}

func (d dashboard) pagesThroughAnyIDs() {
	var ids []string
	for i := range 52 {
		ids = append(ids, fmt.Sprintf("été-%02d", i))
		d.w.Create(harness.Spec(ids[i]))
	}
	d.open("/ui/volumes?search=été")
	d.sees("main", "1–50")
	shown := strings.Fields(d.text("td:first-child a"))
	d.follow("Next")
	d.sees("main", "51–52")
	must.Eq(d.t, ids, append(shown, strings.Fields(d.text("td:first-child a"))...))
	d.sees(".pager .off", "Next")
}
