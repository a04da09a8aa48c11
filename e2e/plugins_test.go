//go:build linux

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func TestPluginsGetOnlyTheCallsThatTheyOffer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		features provider.Features
		want     []provider.Method
	}{
		"no controller": {provider.Features{NoController: true}, []provider.Method{provider.Stage, provider.Mount, provider.Unmount, provider.Unstage}},
		"no attach":     {provider.Features{NoAttach: true}, []provider.Method{provider.Stage, provider.Mount, provider.Unmount, provider.Unstage}},
		"no staging":    {provider.Features{NoStage: true}, []provider.Method{provider.Attach, provider.Mount, provider.Unmount, provider.Detach}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.Start(t, harness.Options{Features: c.features})
			disk, err := w.Provider.Make("db", "a")
			must.NoError(t, err)
			spec := harness.Spec("db")
			spec.ExternalID, spec.Context, spec.RequestedCapacityMin = disk.ID, disk.Context, 0
			_, err = w.API().RegisterVolume(w.Ctx, spec)
			must.NoError(t, err)

			w.StartOnA(harness.Writer("db", "db"), "db")
			w.Drain(w.A)
			w.AwaitWriter("db", "b", ever)
			var onA []provider.Method
			for _, call := range w.Provider.Calls("db") {
				if call.Node == "a" {
					onA = append(onA, call.Method)
				}
			}
			must.Eq(t, c.want, onA)
		})
	}
}

func TestPluginsRunAsSeparateControllerAndNodeTasks(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{NoPlugin: true, Clients: []string{"a", "b", "c"}})
	w.Run(w.PluginJob("node"), w.PluginJob("controller").As("service").On("c"))
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 3))
	w.Create(harness.Spec("db"))
	for _, node := range []string{"a", "b"} {
		w.Run(harness.Writer("db", "db").On(node))
		w.AwaitWriter("db", node, ever)
	}
	for _, call := range w.Provider.Calls("db", provider.Create, provider.Attach, provider.Detach) {
		must.Eq(t, "c", call.Via)
	}
}

func TestDrainStopsPluginsLast(t *testing.T) {
	t.Parallel()
	for name, deadline := range map[string]time.Duration{"normal": time.Hour, "forced": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The only controller is on the node that is drained.
			w := harness.Start(t, harness.Options{NoPlugin: true})
			w.Run(w.PluginJob("monolith").On("a"))
			w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
			w.Create(harness.Spec("db"))
			w.StartOnA(harness.Writer("db", "db"), "db")

			steps := []provider.Method{provider.Unmount, provider.Detach}
			var heals []func()
			for _, method := range steps {
				heals = append(heals, w.Provider.Inject("db", method, fails))
			}
			_, err := w.API().DrainNode(w.Ctx, w.A.NodeID(), api.DrainRequest{DrainSpec: &api.DrainSpec{Deadline: deadline}})
			must.NoError(t, err)
			for i, method := range steps {
				w.AwaitCalls("db", method, 3)
				must.Len(t, 1, w.A.Processes(harness.Worker(), "relay"))
				heals[i]()
			}
			w.AwaitFree("db")
			w.AwaitAllocs("plugin-monolith", "complete", 1)
			w.Until("the drain to end", func() bool {
				node, _, err := w.API().Node(w.Ctx, w.A.NodeID(), api.Query{})
				return err == nil && node.DrainStrategy == nil
			})
		})
	}
}

func TestControllerUnreachableLeavesTheWorkPending(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{NoPlugin: true, Clients: []string{"a", "b", "c", "d"}})
	controllers := w.PluginJob("controller")
	controllers.Constraints = []*api.Constraint{{LTarget: "${node.unique.name}", Operand: "regexp", RTarget: "^[cd]$"}}
	w.Run(w.PluginJob("node"), controllers)
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 4))
	w.Create(harness.Spec("db"))
	w.Run(harness.Writer("db", "db").On("a"))
	w.AwaitWriter("db", "a", ever)

	// The instance in use dies and is still listed as healthy.
	dead := w.Provider.Calls("db", provider.Attach)[0].Via
	w.Provider.Stop(dead)
	w.Run(harness.Writer("db", "db").On("b"))
	w.AwaitWriter("db", "b", ever)
	other := w.Provider.Calls("db", provider.Detach)[0].Via
	must.NotEq(t, dead, other)

	w.Provider.Stop(other)
	w.StopJob("db")
	w.AwaitClaim("db", "b", "node-detached")
	w.Until("the volume to say why it is stuck", func() bool {
		return slices.ContainsFunc(w.Volume("db").Steps, func(s *api.PendingStep) bool {
			return s.Step == "controller-unpublish" && (s.WaitsFor != "" || s.Failure != nil)
		})
	})
	w.Must(w.Provider.Serve(dead))
	w.AwaitFree("db")
}
