//go:build linux

package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/sandbox"
	"github.com/pannier-io/pannier/internal/testenv"
)

// PluginID is the plugin that the provider is behind.
const PluginID = "test"

// Options describe a world. The zero value is one server and the clients a and
// b, each with a monolith plugin on a socket.
type Options struct {
	Servers int
	Clients []string
	// Proxied allows cutting hosts off.
	Proxied  bool
	Features provider.Features
	// NoPlugin leaves the plugin out of the agents' files, for a test that runs PluginJob.
	NoPlugin bool
	// HostPrograms gives exec tasks the machine's programs, in place of the worker.
	HostPrograms bool
	// ServerConfig and ClientConfig are HCL for inside the server and client blocks.
	ServerConfig, ClientConfig string
	// Config returns more top-level HCL for a host.
	Config func(*cluster.Host) string
}

// A World is a cluster and its storage. Its methods fail the test on an error.
type World struct {
	*cluster.Cluster
	Provider *provider.Provider
	// A and B are the first two clients.
	A, B *cluster.Host
	// Ctx lasts until the final checks are done.
	Ctx context.Context

	t       testing.TB
	options Options
}

// Start returns a world that is ready for volumes and jobs.
func Start(t testing.TB, options Options) *World {
	t.Helper()
	w := New(t, options)
	w.Boot()
	return w
}

// New lays a world out without booting it, for a test that first makes certificates or data folders.
func New(t testing.TB, options Options) *World {
	t.Helper()
	testenv.RequireMounts(t)
	if options.Clients == nil {
		options.Clients = []string{"a", "b"}
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	w := &World{Ctx: ctx, t: t, options: options}
	var err error
	w.Cluster, err = cluster.New(cluster.Options{Binary: Binary(), Servers: options.Servers, Proxied: options.Proxied, Config: w.config})
	must.NoError(t, err)
	calls, err := os.Create(w.callLog())
	must.NoError(t, err)
	w.Provider = provider.New(filepath.Join(w.Dir, "storage"), options.Features, calls)
	t.Cleanup(func() { w.close(calls) })
	t.Cleanup(w.settle)

	firstTwo := []**cluster.Host{&w.A, &w.B}
	for i, name := range options.Clients {
		if h := w.AddClient(name); i < len(firstTwo) {
			*firstTwo[i] = h
		}
	}
	return w
}

// AddClient lays out one more client with its plugin instance. It runs after Boot or PowerOn.
func (w *World) AddClient(name string) *cluster.Host {
	w.Must(w.Provider.Serve(name))
	return w.Cluster.AddClient(name)
}

// Boot starts every host, and waits for the plugin to be healthy.
func (w *World) Boot() {
	w.t.Helper()
	w.Must(w.Start(w.Ctx))
	if clients := len(w.Hosts()) - len(w.Servers); clients > 0 && !w.options.NoPlugin {
		controllers := clients
		if w.options.Features.NoController {
			controllers = 0
		}
		w.Must(w.AwaitPlugin(w.Ctx, PluginID, controllers, clients))
	}
}

func (w *World) config(h *cluster.Host) string {
	text := "log_level = \"debug\"\n"
	if w.options.Config != nil {
		text += w.options.Config(h) + "\n"
	}
	if h.IsServer {
		return text + "server {\n" + w.options.ServerConfig + "\n}"
	}
	text += "client {\n" + w.options.ClientConfig + "\n"
	if !w.options.HostPrograms {
		text += fmt.Sprintf("chroot_env {\n%q = \"/bin\"\n}\n", filepath.Dir(Worker()))
	}
	if !w.options.NoPlugin {
		kind := "monolith"
		if w.options.Features.NoController {
			kind = "node"
		}
		text += fmt.Sprintf("csi_plugin %q {\ntype = %q\nendpoint = %q\n}\n", PluginID, kind, w.Provider.Socket(h.Name))
	}
	return text + "}"
}

func (w *World) callLog() string { return filepath.Join(w.Dir, "calls.log") }

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Host returns the host of that name.
func (w *World) Host(name string) *cluster.Host {
	hosts := w.Hosts()
	return hosts[slices.IndexFunc(hosts, func(h *cluster.Host) bool { return h.Name == name })]
}

// Leader waits for a leader.
func (w *World) Leader() *cluster.Host {
	w.t.Helper()
	leader, err := w.AwaitLeader(w.Ctx)
	w.Must(err)
	return leader
}

// PowerOff ends the host's processes and mounts, the provider's among them.
// Its attachments stay. PowerOn then completes a reboot.
func (w *World) PowerOff(h *cluster.Host) {
	w.t.Helper()
	h.PowerOff()
	w.Must(sandbox.UnmountAll(h.Dir))
	w.Provider.ForgetMounts(h.Name)
}

// Vanish is PowerOff for good, after which the hosts' addresses give no answer. They all fall silent at one moment.
func (w *World) Vanish(hosts ...*cluster.Host) {
	w.t.Helper()
	for _, h := range hosts {
		h.CutOff()
	}
	for _, h := range hosts {
		w.Must(h.Vanish())
		w.Provider.Fence(h.Name)
		w.PowerOff(h)
	}
}
