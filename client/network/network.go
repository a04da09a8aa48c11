// Package network is the hook that gives an allocation a network namespace of its own, has CNI plugins connect it, and tells its tasks of their resolver.
package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/netns"
	"github.com/pannier-io/pannier/client/internal/resolvconf"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const sweepRetry = 30 * time.Second

// Manager has a node's networks.
type Manager struct {
	config Config
	dir    string
	// bridged is called whenever an allocation is on the bridge. It reports whether the node answers DNS there.
	bridged func() bool
	logger  hclog.Logger
	dropped watch.Notifier

	// mu is held while plugins run, as those of one network race to make its bridge and its chains.
	mu sync.Mutex
	// users counts the hooks' steps that stand for each allocation. A folder with none is litter.
	usersMu sync.Mutex
	users   map[structs.AllocID]int
}

// New keeps its records in the folder.
func New(config Config, dir string, bridged func() bool, logger hclog.Logger) *Manager {
	return &Manager{config: config, dir: dir, bridged: bridged, logger: logger, dropped: watch.NewNotifier(), users: map[structs.AllocID]int{}}
}

func (m *Manager) folder(id structs.AllocID) folder {
	return folder{filepath.Join(m.dir, string(id)), m.config.PluginDirs}
}

func (m *Manager) use(id structs.AllocID) (release func()) {
	m.usersMu.Lock()
	defer m.usersMu.Unlock()
	m.users[id]++
	return func() {
		m.usersMu.Lock()
		defer m.usersMu.Unlock()
		if m.users[id]--; m.users[id] == 0 {
			delete(m.users, id)
		}
		m.dropped.Notify()
	}
}

// Run removes the networks that no allocation or orphan has, until the context ends. Call it once those have all been restored.
func (m *Manager) Run(ctx context.Context) {
	for ctx.Err() == nil {
		retry := watch.Never
		if err := m.Sweep(ctx); err != nil {
			m.logger.Warn("cannot remove a network that is no longer used", "error", err)
			retry = time.Now().Add(sweepRetry)
		}
		watch.Until(ctx, m.dropped, retry)
	}
}

// Sweep is one pass of Run.
func (m *Manager) Sweep(ctx context.Context) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entries, _ := os.ReadDir(m.dir) // no folder, no networks
	for _, entry := range entries {
		id := structs.AllocID(entry.Name())
		m.usersMu.Lock()
		unused := m.users[id] == 0
		m.usersMu.Unlock()
		if unused && ctx.Err() == nil {
			err = errors.Join(err, m.folder(id).remove(ctx))
		}
	}
	return err
}

// Hook returns the manager's part in allocations.
func (m *Manager) Hook() hook.Hook {
	return hook.Hook{
		Alloc: func(handle hook.Alloc) (steps hook.AllocSteps) {
			alloc := handle.Current()
			network := alloc.Group().Network
			if network == nil {
				return steps
			}
			a := &allocation{Manager: m, handle: handle, folder: m.folder(alloc.ID)}
			a.made.Store(new(a.folder.load()))
			steps.Task = func(hook.Task) hook.TaskSteps { return hook.TaskSteps{Prepare: a.prepare} }
			if network.IsOwn() {
				steps.BeforeStart, steps.AfterStop, steps.Close = a.setUp, a.takeDown, m.use(alloc.ID)
				steps.Recall = func(facts *taskenv.Facts) { facts.AllocIP = a.made.Load().Address }
			}
			return steps
		},
		Orphan: func(id structs.AllocID) hook.OrphanSteps { return hook.OrphanSteps{Close: m.use(id)} },
	}
}

type allocation struct {
	*Manager
	handle hook.Alloc
	folder folder
	made   atomic.Pointer[record]
}

// resolve returns the group's network with its ${…} filled in.
func resolve(facts taskenv.Facts) (*workload.Network, error) {
	env, n := taskenv.New(facts), *facts.Alloc.Group().Network
	n.Hostname, n.CNIArgs = env.Replace(n.Hostname), env.ReplaceAll(n.CNIArgs)
	n.DNS = workload.DNS{Servers: env.ReplaceEach(n.DNS.Servers), Searches: env.ReplaceEach(n.DNS.Searches), Options: env.ReplaceEach(n.DNS.Options)}
	if err := cmp.Or(env.Err(), n.CheckValues(func(string) bool { return false })); err != nil {
		return nil, errs.Errorf(errs.Invalid, "network: %v", err)
	}
	return &n, nil
}

func (a *allocation) setUp(ctx context.Context) error {
	facts := a.handle.Facts()
	if facts.Alloc.Group().Network.Mode == structs.NetworkBridge {
		defer a.bridged()
	}
	if a.made.Load().Ready && netns.Exists(a.folder.namespace()) {
		return nil
	}
	network, err := resolve(facts)
	if err != nil {
		return err
	}
	r := recordOf(facts.Alloc, network, facts.Region)
	if list := a.config.lists()[network.Mode]; list != nil {
		r.List = list.Bytes
	} else if network.HasAddress() {
		return fmt.Errorf("the node no longer has network %q", network.Mode)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if network.Mode == structs.NetworkBridge {
		err = a.config.Bridge.open(ctx)
	}
	if err == nil {
		r, err = a.folder.make(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("set up network %q: %w", network.Mode, err)
	}
	a.made.Store(&r)
	return nil
}

// takeDown frees the ports before the allocation's end is known. If it fails, Run goes on.
func (a *allocation) takeDown(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.folder.remove(ctx)
}

func (a *allocation) prepare(_ context.Context, plan *hook.Plan) error {
	network, err := resolve(a.handle.Facts())
	if err != nil {
		return err
	}
	own := drivers.Network{Hostname: network.Hostname, DNS: network.DNS}
	if made := a.made.Load(); network.IsOwn() {
		own.Namespace, own.Address = a.folder.namespace(), made.Address
		own.DNS = resolvconf.Over(resolvconf.Over(a.usualDNS(network.Mode), made.DNS), network.DNS)
	}
	plan.Spec.Network = own
	return nil
}

// usualDNS is the node's, but for the servers on its loopback interface. On the bridge the agent comes first, and the others stand in while it is away.
func (a *allocation) usualDNS(mode structs.NetworkMode) workload.DNS {
	dns := resolvconf.BeyondHost()
	if mode == structs.NetworkBridge && (a.bridged() || len(dns.Servers) == 0) {
		dns.Servers = slices.Insert(dns.Servers, 0, a.config.Bridge.Gateway().String())
	}
	return dns
}
