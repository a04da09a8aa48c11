//go:build linux

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func startNetworked(t *testing.T) discovery {
	d := newDiscovery(t, harness.Options{Clients: []string{"a"}}, func(d discovery) string {
		return fmt.Sprintf("client {\nnetwork_interface = %q\ncni_config_dir = %q\n}\n", harness.Interface, filepath.Join(d.Dir, "cni"))
	})
	d.Must(os.Mkdir(filepath.Join(d.Dir, "cni"), 0o755))
	d.Must(os.WriteFile(filepath.Join(d.Dir, "cni", "direct.conf"), fmt.Appendf(nil, `{"cniVersion": "0.4.0", "name": "direct", "type": "ptp",
		"ipam": {"type": "host-local", "subnet": "10.77.0.0/24", "dataDir": %q}, "dns": {"nameservers": ["10.77.0.53"]}}`, filepath.Join(d.Dir, "leases")), 0o644))
	d.Boot()
	return d
}

// leftovers lists what allocations have on the machine's network, by their interfaces, rules, addresses and folders.
func (d discovery) leftovers() string {
	links := value(exec.Command("ip", "-o", "link", "show", "type", "veth").Output())(d.t)
	rules, _ := exec.Command("sh", "-c", `iptables-save | grep -E 'CNI-[0-9a-f]{20}|CNI-DN-|172\.26\.64\.[0-9]+/32'`).Output() // grep fails if there are none
	leases, _ := filepath.Glob("/run/cni/nomad/172.*")
	others, _ := filepath.Glob(filepath.Join(d.Dir, "leases", "direct", "10.*"))
	folders, _ := filepath.Glob(filepath.Join(d.A.Dir, "client", "networks", "*"))
	return string(links) + string(rules) + strings.Join(append(append(leases, others...), folders...), "\n")
}

func (d discovery) awaitNoNetwork() {
	d.t.Helper()
	d.Await("the networks to be gone", func() error { return same("", d.leftovers()) })
}

const bridgedServer = `
	network {
		mode = "bridge"
		port "http" {
			static = 8081
			to     = 80
		}
	}
	service {
		name = "web"
		port = "http"
		` + httpCheck + `
	}
	service {
		name         = "inner"
		port         = "http"
		address_mode = "alloc"
	}
	task "task" {
		driver = "raw_exec"
		config {
			command = "WORKER"
			args    = ["serve", "${NOMAD_ALLOC_ADDR_http}"]
		}
		env { NODE = "${NOMAD_ALLOC_IP_http}" }
	}
`

func (d discovery) inTask(alloc *api.AllocStub, script string) string {
	d.t.Helper()
	return d.CLI("alloc", "exec", alloc.ID, "sh", "-c", script)
}

func TestTasksOnTheBridgeFindEachOtherAndLeaveNothing(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	d := startNetworked(t)
	upstream := &dns.Server{PacketConn: value(net.ListenPacket("udp", harness.NameServer+":53"))(t), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if asked := query.Question[0]; asked.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: asked.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(10, 1, 2, 3)}}
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = upstream.ActivateAndServe() }() // it ends with the process
	d.runGroup("web", bridgedServer)
	mapped := "http://" + harness.Address + ":8081"
	d.awaitPage(mapped, "", "served by 172.26.64.2")
	d.awaitDNS(d.A, "web.service.nomad", harness.Address)
	// Another machine gets in, though this one drops what it is not told to forward.
	reached, err := exec.Command("sh", "-ec", `iptables -P FORWARD DROP
		exec unshare -n sh -ec "nsenter -t $PPID -n sh -ec 'ip link add here type veth peer name there netns '\$\$'; ip addr add 10.9.9.1/24 dev here; ip link set here up'
		ip addr add 10.9.9.2/24 dev there; ip link set there up; ip route add default via 10.9.9.1
		timeout 20 bash -c 'exec 3<>/dev/tcp/`+harness.Address+`/8081; ip link delete there'"`).CombinedOutput()
	must.NoError(t, err, must.Sprint(string(reached)))
	d.awaitDNS(d.A, "inner.service.nomad", "172.26.64.2")

	d.runGroup("app", "network {\nmode = \"bridge\"\nhostname = \"app-${NOMAD_ALLOC_INDEX}\"\n}\n"+shellTask("task", "true", ""))
	app := d.running("app")
	findsAll := func() {
		t.Helper()
		const script = `for name in inner.service.consul elsewhere.example "$(uname -n)"; do getent ahostsv4 $name | head -1 | cut -d' ' -f1; done
			bash -c 'exec 3<>/dev/tcp/web.service.nomad/8081; printf "GET / HTTP/1.0\r\n\r\n" >&3; tail -1 <&3'`
		must.Eq(t, "172.26.64.2\n10.1.2.3\n172.26.64.3\n# served by 172.26.64.2\n", d.inTask(app, script))
	}
	findsAll()
	must.Eq(t, "REFUSED", lookUpFrom(t, harness.Address, "172.26.64.1:53", "elsewhere.example"))

	// A new agent takes the networks over as they are.
	before := d.leftovers()
	d.restartAgent(d.A)
	d.Until("the node to answer on its bridge", func() bool { return lookUp("172.26.64.1:53", "inner.service.nomad", dns.TypeA) == "172.26.64.2" })
	d.Until("the task to be adopted", func() bool { return d.Command(d.Ctx, "alloc", "exec", app.ID, "true").Run() == nil })
	findsAll()
	must.Eq(t, before, d.leftovers())

	// After a power cut they are made anew, and the old rules give way.
	d.PowerOff(d.A)
	// The kernel runs on here, and a socket that is still closing would keep its namespace and interface for minutes.
	d.Must(exec.Command("sh", "-c", `ip -br link show type veth | cut -d@ -f1 | xargs -rn1 ip link delete; true`).Run())
	d.Must(d.A.PowerOn())
	d.awaitPage(mapped, "", "served by 172.26.64.")
	d.StopJob("web")
	d.StopJob("app")
	d.awaitNoNetwork()
	must.Eq(t, 1, strings.Count(string(value(exec.Command("iptables-save").Output())(t)), "-s 172.26.64.0/20 ! -d 172.26.64.0/20 -j MASQUERADE"))
}

func lookUpFrom(t *testing.T, source, server, name string) string {
	client := &dns.Client{Dialer: &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(source)}}}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(name+".", dns.TypeA), server)
	must.NoError(t, err)
	return dns.RcodeToString[reply.Rcode]
}

func TestOtherNetworksAreCleanedUpAfterALostRecord(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	d := startNetworked(t)
	d.runGroup("direct", "network {\nmode = \"cni/direct\"\ndns {\nsearches = [\"${node.unique.name}.example\"]\n}\n}\n"+shellTask("task", "true", ""))
	d.runGroup("alone", "network {\nmode = \"none\"\n}\n"+shellTask("task", "true", ""))
	d.runGroup("shared", "network {\ndns {\nservers = [\"10.9.9.9\"]\n}\n}\n"+shellTask("task", "true", ""))
	d.runGroup("nowhere", "network {\nmode = \"cni/missing\"\n}\n"+shellTask("task", "true", ""))
	d.AwaitReason("nowhere", `missing network "cni/missing"`)
	const interfaces = "ls /sys/class/net | xargs; "
	must.Eq(t, "eth0 lo\nnameserver 10.77.0.53\nsearch a.example\n", d.inTask(d.running("direct"), interfaces+"cat /etc/resolv.conf"))
	must.Eq(t, "lo\n", d.inTask(d.running("alone"), interfaces))
	must.Eq(t, "nameserver 10.9.9.9\n", d.inTask(d.running("shared"), "cat /etc/resolv.conf"))

	d.Must(d.A.StopAgent(d.Ctx, syscall.SIGKILL))
	d.CLI("job", "stop", "-detach", "direct", "alone", "shared", "nowhere")
	files, _ := filepath.Glob(filepath.Join(d.A.Dir, "client", "*.db"))
	must.Len(t, 1, files)
	d.Must(os.Remove(files[0]))
	d.Must(d.A.StartAgent())
	d.awaitNoNetwork()
}
