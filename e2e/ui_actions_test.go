//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestDashboardActions(t *testing.T) {
	t.Parallel()
	program := testenv.RequireBrowser(t)
	testenv.RequireProgram(t, "restic")
	testenv.RequireProgram(t, "rsync")
	w := harness.New(t, harness.Options{NoPlugin: true, ServerConfig: "min_heartbeat_ttl = \"1s\"\nheartbeat_grace = \"5s\"", Config: func(*cluster.Host) string { return aclsOnLoopback }})
	foundCluster(w)
	for _, h := range []*cluster.Host{w.A, w.B} {
		w.Must(h.Configure(diskConfig(h)))
		w.Must(h.PowerOn())
		w.Must(h.AwaitStatus(w.Ctx, "ready"))
	}
	w.Must(w.AwaitPlugin(w.Ctx, "disk", 2, 2))
	file := filepath.Join(t.TempDir(), "repository.hcl")
	w.Must(os.WriteFile(file, fmt.Appendf(nil, "name = \"offsite\"\nurl = %q\npassword = \"a long password\"\n", filepath.Join(w.Dir, "repository")), 0o600))
	w.CLI("backup", "repository", "apply", file)
	w.SetEligible(w.B, false)
	w.Run(ordersJob("1"))
	w.AwaitAllocs("orders", "running", 1)
	w.SetEligible(w.B, true)

	d := dashboard{browser: openBrowser(t, program), w: w}
	d.do(chromedp.Navigate(w.Servers[0].URL() + "/ui/volumes/default/orders-db"))
	d.steps(t, []dashboardStep{
		{"offers a reader nothing", dashboard.offersAReaderNothing},
		{"shows a job at work", dashboard.showsAJob},
		{"backs up", dashboard.backsUp},
		{"restores", dashboard.restores},
		{"moves", dashboard.moves},
		{"reverts", dashboard.reverts},
		{"drains", dashboard.drains},
		{"offers no revert that would stop the job", dashboard.offersNoStoppedVersion},
		{"marks a node out of service", dashboard.marksOutOfService},
	})
}

// ordersJob prints its volume's free space whenever that changes.
func ordersJob(release string) harness.Job {
	job := provisioned(harness.Service("orders", "space", "/data").Mount("data", "orders-db", harness.SingleWriter), false)
	job.Task.Env = map[string]string{"RELEASE": release}
	job.Group.Update = &api.UpdateStrategy{MinHealthyTime: new(time.Duration(0)), RevertData: new(true)}
	job.Task.Services = []*api.Service{{Name: "orders", Checks: []api.ServiceCheck{{
		Name: "writable", Type: "script", Command: "/bin/worker", Args: []string{"put", "/local/checked", "yes"}, Interval: time.Second, Timeout: 10 * time.Second,
	}}}}
	return job
}

// begin opens an action by keyboard, and waits for it to say what it will do.
func (d dashboard) begin(action string, says ...string) {
	d.t.Helper()
	button := "main button[name=" + action + "]:enabled"
	d.until(fmt.Sprintf("document.querySelector(%q)", button))
	d.do(chromedp.Focus(chromedp.CSS(button)))
	d.press(kb.Enter)
	d.sees("dialog[open]", says...)
}

func (d dashboard) goOn() {
	d.t.Helper()
	d.until(`document.querySelector('dialog [name=go]:enabled')`)
	d.do(chromedp.Focus(chromedp.CSS("dialog [name=go]")))
	d.press(kb.Enter)
	d.until(`!document.querySelector('dialog[open]')`)
}

// confirm sees that nothing but the whole name will do.
func (d dashboard) confirm(name string) {
	d.t.Helper()
	d.sees("dialog label", "type "+name)
	d.do(chromedp.Focus(chromedp.CSS("dialog [name=confirmation]")))
	d.press(name[:len(name)-1] + kb.Enter)
	d.until(`document.querySelector('dialog[open] [name=go]:disabled')`)
	d.press(name[len(name)-1:])
	d.goOn()
}

func (d dashboard) offersAReaderNothing() {
	d.signIn(d.grant("viewer", policyInManual(d.t)).SecretID)
	d.sees("aside", "If its node dies")
	d.until(`import('/ui/assets/api.js').then(({recall}) => recall({path: ['overview', 'rights'], params: {namespace: 'default'}}).data)`)
	d.sees("main button:disabled", "Back up", "Move")
	d.open("/ui/nodes/" + d.w.A.NodeID())
	d.sees("main button:disabled", "Drain")
	d.sees("aside", "CPU", "Memory")
	d.follow("Token")
	d.sees("main", "viewer")
	d.signIn(d.w.Access.Token)
	d.sees("main", "management")
}

func (d dashboard) showsAJob() {
	d.press("5")
	d.sees("tbody", "orders", "1 of 1")
	d.screenshot("jobs")
	d.follow("orders")
	d.sees("main", "Successful", "group: 1 of 1 healthy", "Version 0 present")
	d.fits("job")
	d.follow("orders.group[0]")
	d.sees("main", "writable of orders", "Success", "MHz")
	d.follow("stdout")
	d.until(`/^\d+\n/.test(document.querySelector('.log')?.innerText)`)
	before := d.text(".log")
	d.w.CLI("alloc", "exec", d.w.AwaitAllocs("orders", "running", 1)[0].ID, "/bin/worker", "fill", "/data/ballast", "1000000")
	d.await("the log to grow", func() bool { return len(d.text(".log")) > len(before) })
	d.screenshot("allocation")
	d.fits("allocation")
}

// inVolume runs the worker in the job's task, once that runs.
func (d dashboard) inVolume(args ...string) (output string) {
	d.w.Await("the task to take a command", func() error {
		said, err := d.w.Command(d.w.Ctx, append([]string{"alloc", "exec", "-job", "orders", "/bin/worker"}, args...)...).Output()
		output = string(said)
		return err
	})
	return output
}

func (d dashboard) backsUp() {
	d.inVolume("put", "/data/rows", "precious")
	d.open("/ui/volumes/default/orders-db")
	d.begin("backUp", "Backs up the volumes of job “orders”")
	d.do(chromedp.Focus(chromedp.CSS("dialog select")))
	d.press("R")
	d.goOn()
	d.sees("main", "Good", "in offsite", "last good")
	d.until(`document.querySelector('.moments .ok') && document.querySelector('.chart .used')`)
	d.press("1")
	d.sees(".risk", "Each has a recent backup")
}

func (d dashboard) restores() {
	d.inVolume("put", "/data/rows", "wrecked")
	d.open("/ui/volumes/default/orders-db")
	d.begin("restore", "Replaces the data of “orders-db”", "Restarts “orders”")
	d.screenshot("restore")
	d.fits("restore")
	d.confirm("orders-db")
	d.sees("[data-key=Restore]", "Done", "orders-db-before-")
	must.Eq(d.t, "precious\n", d.inVolume("get", "/data/rows"))
}

// other returns the node that does not run the job.
func (d dashboard) other() *cluster.Host {
	if d.w.AwaitAllocs("orders", "running", 1)[0].NodeName == "a" {
		return d.w.B
	}
	return d.w.A
}

func (d dashboard) moves() {
	to := d.other()
	d.begin("move", "Copies “orders-db”", "on node "+to.Name, "Stops “orders”")
	d.goOn()
	d.sees("[data-key=Move]", "Done", "To\n"+to.Name)
	d.sees(".heading", "In use")
	must.Eq(d.t, "precious\n", d.inVolume("get", "/data/rows"))
	d.screenshot("moved")
}

func (d dashboard) reverts() {
	d.open("/ui/jobs/default/orders")
	d.w.Run(ordersJob("2"))
	d.sees("[data-key=Deployments] tbody tr:first-child", "Version 1", "Successful")
	d.inVolume("put", "/data/rows", "migrated")
	d.sees("main", "its data is kept")
	d.screenshot("job")
	d.begin("revert", "as version 0 had it", "keep the data that they have")
	d.do(chromedp.Focus(chromedp.CSS("dialog [name=data]")))
	d.press(" ")
	d.sees("dialog", "Replaces the data")
	d.confirm("orders")
	d.sees("[data-key=Deployments] tbody tr:first-child", "Version 2", "Successful")
	must.Eq(d.t, "precious\n", d.inVolume("get", "/data/rows"))
}

func (d dashboard) drains() {
	idle := d.other()
	d.open("/ui/nodes/" + d.w.AwaitAllocs("orders", "running", 1)[0].NodeID)
	d.begin("drain", "such as “orders”", "on its own disk to other nodes")
	d.press(kb.Escape)
	d.until(`!document.querySelector('dialog[open]')`)
	d.open("/ui/nodes/" + idle.NodeID())
	d.begin("drain", "Gives node "+idle.Name+" no new work", "after an hour")
	d.goOn()
	d.begin("reopen", "makes it eligible")
	d.goOn()
	d.sees(".heading", "Ready")
	must.NotNil(d.t, withMeta(d.w.API().Node(d.w.Ctx, idle.NodeID(), api.Query{}))(d.t).LastDrain)
}

func (d dashboard) offersNoStoppedVersion() {
	d.w.CLI("job", "stop", "orders")
	d.w.Run(ordersJob("1"))
	d.open("/ui/jobs/default/orders")
	d.sees("main", "Version 4 present", "stopped")
	d.until(`[...document.querySelectorAll('tr')].filter((row) => row.querySelector('[name=revert]')).map((row) => row.innerText.match(/Version (\d)/)[1]).join() === '2,1,0'`)
}

func (d dashboard) marksOutOfService() {
	idle := d.other()
	d.open("/ui/nodes/" + idle.NodeID())
	d.w.PowerOff(idle)
	d.begin("outOfService", "Takes your word that "+idle.Name+" is off", "two machines may write")
	d.confirm(idle.Name)
	d.sees(".heading", "Out of service")
	d.w.Must(idle.PowerOn())
}
