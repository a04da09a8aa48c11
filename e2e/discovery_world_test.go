//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// discovery is a world whose clients each have their own address as meta.address, and answer DNS there.
type discovery struct {
	*harness.World
	t *testing.T
}

func dnsAddress(h *cluster.Host) string { return h.IP + ":8600" }

func discoveryConfig(h *cluster.Host) string {
	return fmt.Sprintf("client {\nmeta {\naddress = %q\n}\ndns {\naddress = %q\n}\n}\n", h.IP, dnsAddress(h))
}

// newDiscovery is yet to Boot. more returns more of a client's file.
func newDiscovery(t *testing.T, options harness.Options, more func(discovery) string) (d discovery) {
	t.Parallel()
	testenv.RequireRoot(t)
	options.NoPlugin, options.HostPrograms = true, true
	options.Config = func(h *cluster.Host) string {
		if h.IsServer {
			return ""
		}
		return discoveryConfig(h) + more(d)
	}
	d = discovery{harness.New(t, options), t}
	return d
}

func startDiscovery(t *testing.T, options harness.Options) discovery {
	d := newDiscovery(t, options, func(discovery) string { return "" })
	d.Boot()
	return d
}

// runGroup submits a job of one group, which has the body. WORKER in that stands for the worker's path.
func (d discovery) runGroup(id, body string) {
	d.t.Helper()
	file := filepath.Join(d.Dir, id+".nomad.hcl")
	text := fmt.Sprintf("job %q {\ngroup \"group\" {\n%s\n}\n}\n", id, strings.ReplaceAll(body, "WORKER", harness.Worker()))
	d.Must(os.WriteFile(file, []byte(text), 0o600))
	must.StrNotContains(d.t, d.CLI("job", "run", "-detach", file), "ignored")
}

const (
	onA = "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"a\"\n}\n"
	// webServer is the body of a task that answers at its node's address, on port 8080.
	webServer = `
		driver = "raw_exec"
		config {
			command = "WORKER"
			args    = ["serve", "${meta.address}:8080"]
		}
		env { NODE = "${node.unique.name}" }
	`
	// webAddress is the part of a service block that names it.
	webAddress = "address = \"${meta.address}\"\nport = 8080\n"
	httpCheck  = "check {\ntype = \"http\"\npath = \"/health\"\ninterval = \"1s\"\ntimeout = \"20s\"\n}\n"
)

// shellTask runs the script, and then waits. It prints a line for each SIGHUP.
func shellTask(name, script, more string) string {
	return fmt.Sprintf(`task %q {
		driver = "exec"
		kill_signal = "SIGKILL"
		config {
			command = "/bin/sh"
			args    = ["-c", %q]
		}
		%s
	}
	`, name, "trap 'echo hangup' HUP; "+script+"; while :; do sleep 1000 & wait; done", more)
}

func templateBlock(destination, text, more string) string {
	return fmt.Sprintf("template {\ndestination = %q\nsplay = \"0s\"\ndata = %q\n%s\n}\n", destination, text, more)
}

func (d discovery) running(job string) *api.AllocStub {
	d.t.Helper()
	return d.AwaitAllocs(job, "running", 1)[0]
}

func (d discovery) taskFile(alloc *api.AllocStub, path string) string {
	return filepath.Join(d.Host(alloc.NodeName).Dir, "alloc", alloc.ID, "task", path)
}

func (d discovery) awaitFile(alloc *api.AllocStub, path, want string) {
	d.t.Helper()
	d.Await(path+" to hold "+want, func() error { return same(want, d.fileText(alloc, path)) })
}

// fileText reads as the agent sees it, since the secrets folder is mounted only on its host.
func (d discovery) fileText(alloc *api.AllocStub, path string) string {
	text, _ := os.ReadFile(filepath.Join(d.Host(alloc.NodeName).AgentProc(), "root", d.taskFile(alloc, path)))
	return string(text)
}

func same(want, got string) error {
	if got != want {
		return fmt.Errorf("it is %q", got)
	}
	return nil
}

func (d discovery) awaitOutput(alloc *api.AllocStub, want string) {
	d.t.Helper()
	d.Await("the task to print "+want, func() error { return same(want, d.Output(alloc.ID)) })
}

// awaitEvent waits for any task of the job to have one with the words.
func (d discovery) awaitEvent(job, words string) {
	d.t.Helper()
	d.Await("an event that says "+words, func() error {
		var said []string
		for _, alloc := range d.Allocs(job) {
			for _, task := range alloc.TaskStates {
				for _, event := range task.Events {
					said = append(said, event.DisplayMessage)
				}
			}
		}
		if all := strings.Join(said, "\n"); !strings.Contains(all, words) {
			return fmt.Errorf("the events are:\n%s", all)
		}
		return nil
	})
}

func (d discovery) restartAgent(h *cluster.Host) {
	d.t.Helper()
	d.Must(h.StopAgent(d.Ctx, syscall.SIGKILL))
	d.Must(h.StartAgent())
}

// lookUp returns the data of each record in order, or else the reply's code.
func lookUp(server, name string, kind uint16) string {
	reply, _, err := (&dns.Client{Timeout: 10 * time.Second}).Exchange(new(dns.Msg).SetQuestion(name+".", kind), server)
	if err != nil {
		return err.Error()
	}
	var found []string
	for _, record := range reply.Answer {
		found = append(found, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	if slices.Sort(found); len(found) == 0 {
		return dns.RcodeToString[reply.Rcode]
	}
	return strings.Join(found, ",")
}

func (d discovery) awaitDNS(h *cluster.Host, name, want string) {
	d.t.Helper()
	d.Await(name+" to be "+want, func() error { return same(want, lookUp(dnsAddress(h), name, dns.TypeA)) })
}

// startProgram runs one beside the cluster until the test ends, and waits for its URL to answer.
func (d discovery) startProgram(url, name string, args ...string) *exec.Cmd {
	d.t.Helper()
	log, err := os.Create(filepath.Join(d.Dir, name+".log"))
	d.Must(err)
	defer log.Close()
	cmd := exec.Command(testenv.RequireProgram(d.t, name), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = d.Dir, []string{"HOME=" + d.Dir, "TMPDIR=" + d.Dir}, log, log
	d.Must(cmd.Start())
	d.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	d.awaitPage(url, "", "")
	return cmd
}

// awaitPage waits for a good reply that has the words. host may be empty.
func (d discovery) awaitPage(url, host, words string) {
	d.t.Helper()
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	d.Await(url+" to say "+words, func() error {
		request := value(http.NewRequest(http.MethodGet, url, nil))(d.t)
		request.Host = host
		reply, err := client.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusOK || !strings.Contains(string(text), words) {
			return fmt.Errorf("it says %s %.2000s", reply.Status, text)
		}
		return nil
	})
}
