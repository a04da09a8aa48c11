//go:build linux

package e2e

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/miekg/dns"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func webGroup(service, more string) string {
	return more + "\nservice {\nname = \"web\"\n" + webAddress + service + "\n}\ntask \"task\" {" + webServer + "}"
}

func (d discovery) setSick(alloc *api.AllocStub, sick bool) {
	if file := d.taskFile(alloc, "local/sick"); sick {
		d.Must(os.WriteFile(file, nil, 0o644))
	} else {
		d.Must(os.Remove(file))
	}
}

func TestAServiceIsGivenOutOnlyWhileItWorks(t *testing.T) {
	d := startDiscovery(t, harness.Options{ServerConfig: shortHeartbeats + `failover_heartbeat_ttl = "5s"`})
	d.runGroup("web", webGroup(`tags = ["on-${node.unique.name}"]`+"\n"+httpCheck, onA))
	alloc, nomad := d.running("web"), sdkAt(t, d.World, d.Server(), "")
	d.awaitDNS(d.B, "web.service.consul", d.A.IP)
	target := hex.EncodeToString(net.ParseIP(d.A.IP).To4()) + ".addr.nomad"
	for name, want := range map[string]string{"ON-A.Web.service.nomad": d.A.IP, "on-b.web.service.consul": "NXDOMAIN", target: d.A.IP, "example.com": "REFUSED"} {
		must.Eq(t, want, lookUp(dnsAddress(d.B), name, dns.TypeA), must.Sprint(name))
	}
	must.Eq(t, "1 1 8080 "+target+".", lookUp(dnsAddress(d.B), "_web._tcp.service.nomad", dns.TypeSRV))
	must.Eq(t, []string{"on-a"}, withMeta(nomad.Services().List(nil))(t)[0].Services[0].Tags)

	d.setSick(alloc, true)
	d.awaitDNS(d.B, "web.service.consul", "NXDOMAIN")
	must.SliceEmpty(t, withMeta(nomad.Services().Get("web", nil))(t))
	says(t, d.World, true, "service info web", d.A.IP+":8080 critical")
	says(t, d.World, true, "alloc checks "+alloc.ID, "failure", "503 Service Unavailable")
	must.MapLen(t, 1, value(nomad.Allocations().Checks(alloc.ID, nil))(t))
	d.setSick(alloc, false)
	d.awaitDNS(d.B, "web.service.consul", d.A.IP)

	// A new agent takes it away for no moment, and new tags restart nothing.
	before := withMeta(nomad.Services().Get("web", nil))(t)[0]
	d.restartAgent(d.A)
	d.Until("the check to have run", func() bool {
		checks, _ := nomad.Allocations().Checks(alloc.ID, nil)
		for _, check := range checks {
			return check.Status == "success"
		}
		return false
	})
	must.Eq(t, before, withMeta(nomad.Services().Get("web", nil))(t)[0])
	d.runGroup("web", webGroup(`tags = ["new"]`+"\n"+httpCheck, onA))
	d.awaitDNS(d.B, "new.web.service.consul", d.A.IP)
	must.Eq(t, alloc.ID, d.running("web").ID)

	d.Must(d.Servers[0].StopAgent(d.Ctx, syscall.SIGKILL))
	must.Eq(t, d.A.IP, lookUp(dnsAddress(d.B), "web.service.consul", dns.TypeA))
	d.Must(d.B.StopAgent(d.Ctx, syscall.SIGTERM))
	d.Must(d.B.StartAgent())
	d.awaitDNS(d.B, "web.service.consul", d.A.IP)
	must.Eq(t, "SERVFAIL", lookUp(dnsAddress(d.B), "other.service.consul", dns.TypeA))
	d.Must(d.Servers[0].StartAgent())

	d.PowerOff(d.A)
	d.awaitDNS(d.B, "web.service.consul", "NXDOMAIN")
}

func TestAServiceGoesBeforeItsShutdownDelay(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	d.runGroup("web", `task "task" {`+webServer+"shutdown_delay = \"1h\"\nservice {\nprovider = \"nomad\"\n"+webAddress+"}\n}")
	d.awaitDNS(d.A, "web-group-task.service.nomad", d.A.IP)
	d.StopJob("web")
	d.awaitDNS(d.A, "web-group-task.service.nomad", "NXDOMAIN")
	d.awaitPage("http://"+d.A.IP+":8080", "", "served by a")
	d.PowerOff(d.A)
}

func TestAFailingCheckRestartsItsTaskAndHoldsAnUpdateBack(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	script := func(command, more string) string {
		return fmt.Sprintf("service {\ncheck {\ntype = \"script\"\ncommand = \"/bin/sh\"\nargs = [\"-c\", %q]\ninterval = \"1s\"\ntimeout = \"20s\"\n%s\n}\n}", command, more)
	}
	restarts := script("echo no luck; [ $(wc -l < /local/runs) -gt 1 ] || exit 2", "check_restart {\nlimit = 2\ngrace = \"0s\"\n}")
	d.runGroup("app", "restart { delay = \"10ms\" }\n"+shellTask("task", "echo run >> /local/runs", restarts))
	d.awaitEvent("app", "has failed 2 times in a row: no luck")
	d.awaitDNS(d.A, "app-group-task.service.consul", "127.0.0.1")
	must.Eq(t, "run\nrun\n", d.fileText(d.running("app"), "local/runs"))

	d.runGroup("slow", "update { min_healthy_time = \"0s\" }\n"+shellTask("task", "true", script("[ -e /local/ready ] || exit 2", "")))
	alloc := d.running("slow")
	d.Await("the check to fail", func() error {
		return same("true", fmt.Sprint(strings.Contains(d.CLI("alloc", "checks", alloc.ID), "failure")))
	})
	must.Nil(t, d.running("slow").DeploymentStatus)
	d.Must(os.WriteFile(d.taskFile(alloc, "local/ready"), nil, 0o644))
	d.Until("it to be healthy", func() bool {
		status := d.running("slow").DeploymentStatus
		return status != nil && status.Healthy != nil && *status.Healthy
	})
}

func TestTraefikAndPrometheusFindAServiceAndFollowIt(t *testing.T) {
	d := startDiscovery(t, harness.Options{})
	d.SetEligible(d.B, false)
	d.runGroup("web", webGroup(`tags = ["traefik.enable=true", "traefik.http.routers.web.rule=Host(`+"`web.test`"+`)"]`+"\n"+httpCheck, ""))
	d.running("web")
	d.SetEligible(d.B, true)
	ip, file := d.Server().IP, filepath.Join(d.Dir, "prometheus.yml")
	d.startProgram("http://"+ip+":8081/ping", "traefik", "--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--entrypoints.web.address="+ip+":8081", "--ping.entrypoint=web",
		"--providers.nomad.endpoint.address="+d.Server().URL(), "--providers.nomad.exposedbydefault=false", "--providers.nomad.watch=true")
	d.Must(os.WriteFile(file, fmt.Appendf(nil, "scrape_configs: [{job_name: web, nomad_sd_configs: [{server: %q, refresh_interval: 1s}]}]", d.Server().URL()), 0o600))
	d.startProgram("http://"+ip+":9090/-/ready", "prometheus", "--config.file="+file, "--web.listen-address="+ip+":9090", "--storage.tsdb.path="+filepath.Join(d.Dir, "tsdb"))
	for _, node := range []string{"a", "b"} {
		d.awaitPage("http://"+ip+":8081/", "web.test", "served by "+node)
		d.awaitPage("http://"+ip+":9090/api/v1/targets", "", "http://"+d.Host(node).IP+":8080/metrics")
		d.Drain(d.A)
	}
}

func TestAServiceAppearsInConsulAndLeavesIt(t *testing.T) {
	d := newDiscovery(t, harness.Options{Clients: []string{"a"}}, func(d discovery) string { return fmt.Sprintf("consul {\naddress = %q\n}", d.A.IP+":8500") })
	start := func() *exec.Cmd {
		return d.startProgram("http://"+d.A.IP+":8500/v1/catalog/nodes", "consul", "agent", "-dev", "-bind="+d.A.IP, "-client="+d.A.IP, "-dns-port=-1", "-hcl=disable_update_check=true")
	}
	agent := start()
	d.Boot()
	client := value(consul.NewClient(&consul.Config{Address: d.A.IP + ":8500", Transport: &http.Transport{DisableKeepAlives: true}}))(t)
	awaitPassing := func(want string) {
		t.Helper()
		d.Await("Consul to have "+want, func() error {
			entries, _, err := client.Health().Service("web", "", true, nil)
			var found []string
			for _, entry := range entries {
				found = append(found, fmt.Sprint(entry.Service.Address, entry.Service.Tags, entry.Service.Meta["owner"]))
			}
			return cmp.Or(err, same(want, strings.Join(found, ",")))
		})
	}
	d.Must(client.Agent().ServiceRegister(&consul.AgentServiceRegistration{Name: "foreign"}))
	d.runGroup("web", webGroup("tags = [\"blue\"]\nmeta { owner = \"${NOMAD_JOB_ID}\" }\n"+httpCheck, ""))
	web := d.running("web")
	awaitPassing(d.A.IP + "[blue]web")
	says(t, d.World, true, "service list", "No services")

	d.runGroup("app", shellTask("task", "true", templateBlock("local/found", `{{ key "greeting" }}{{ range service "blue.web" }} {{ .Address }}:{{ .Port }}{{ end }}`, `change_mode = "noop"`)))
	d.awaitEvent("app", "Waiting for kv.block(greeting)")
	value(client.KV().Put(&consul.KVPair{Key: "greeting", Value: []byte("hello")}, nil))(t)
	app := d.running("app")
	d.awaitFile(app, "local/found", "hello "+d.A.IP+":8080")
	d.setSick(web, true)
	d.awaitFile(app, "local/found", "hello")
	d.setSick(web, false)
	d.restartAgent(d.A)
	d.awaitFile(app, "local/found", "hello "+d.A.IP+":8080")
	must.MapContainsKey(t, value(client.Agent().Services())(t), "foreign")

	// A Consul that has lost it is told again.
	_, _ = agent.Process.Kill(), agent.Wait()
	start()
	awaitPassing(d.A.IP + "[blue]web")
	d.StopJob("web")
	awaitPassing("")
	d.Until("it to be gone", func() bool { return len(value(client.Agent().Services())(t)) == 0 })
}
