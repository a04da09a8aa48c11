package renderer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul-template/dependency"
	"github.com/hashicorp/consul-template/template"

	"github.com/pannier-io/pannier/client/internal/watch"
)

const (
	// pace keeps a value that changes all the time, or a server that does not block, from using a processor.
	pace          = 100 * time.Millisecond
	maxRetryDelay = 5 * time.Second
	blockFor      = 5 * time.Minute
	// rereadAfter is for a secret that has no lease, and replaceAt the share of one that cannot be renewed after which it is replaced.
	rereadAfter, replaceAt = 5 * time.Minute, 0.9
)

// queries are what the task's templates read of Consul and Vault. A value stays as it is for as long as its server fails.
type queries struct {
	brain   *template.Brain
	clients *dependency.ClientSet
	// broken is why there are no clients.
	broken  error
	changed func()

	mu     sync.Mutex
	bySlot map[int][]string
	open   map[string]*query
	leases map[string]Lease
}

type query struct {
	stop    func()
	problem error
}

func newQueries(setup *Setup, changed func()) *queries {
	dependency.SetVaultDefaultLeaseDuration(rereadAfter)
	dependency.SetVaultLeaseRenewalThreshold(replaceAt)
	q := &queries{
		brain: template.NewBrain(), clients: dependency.NewClientSet(), changed: changed,
		bySlot: map[int][]string{}, open: map[string]*query{}, leases: map[string]Lease{},
	}
	if setup.Consul.Address != "" {
		q.broken = setup.Consul.AddTo(q.clients)
	}
	if setup.VaultToken != "" {
		q.broken = errors.Join(q.broken, setup.Vault.AddTo(q.clients, setup.VaultToken))
	}
	for _, lease := range setup.Leases {
		if q.broken == nil {
			q.brain.ForceSet(lease.Query, lease.value())
			q.leases[lease.Query] = lease
		}
	}
	return q
}

// follow keeps up with what one template has used, and adds that to the inputs. It returns what is missing.
func (q *queries) follow(slot int, executed *template.ExecuteResult, inputs map[string]any) (missing []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	was := q.bySlot[slot]
	// An incomplete execution may not have come to all that it uses.
	if q.bySlot[slot] = nil; executed.Missing.Len() > 0 {
		q.bySlot[slot] = was
	}
	for _, d := range executed.Used.List() {
		name := d.String()
		if !slices.Contains(q.bySlot[slot], name) {
			q.bySlot[slot] = append(q.bySlot[slot], name)
		}
		if q.open[name] == nil {
			q.start(d)
		}
		inputs[name], _ = q.brain.Recall(d)
		if secret, ok := inputs[name].(*dependency.Secret); ok {
			inputs[name] = []any{secret.Data, secret.Auth}
		}
	}
	used := slices.Concat(slices.Collect(maps.Values(q.bySlot))...)
	for _, name := range was {
		if open := q.open[name]; open != nil && !slices.Contains(used, name) {
			open.stop()
			delete(q.open, name)
			delete(q.leases, name)
		}
	}
	for _, d := range executed.Missing.List() {
		what := d.String()
		if problem := q.open[what].problem; problem != nil {
			what = strings.Join(strings.Fields(problem.Error()), " ") // the library's errors begin with the query
		}
		missing = append(missing, what)
	}
	return missing
}

func (q *queries) held() (anyOpen bool, leases []Lease) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(q.leases)) {
		leases = append(leases, q.leases[name])
	}
	return len(q.open) > 0, leases
}

// start needs the lock.
func (q *queries) start(d dependency.Dependency) {
	ctx, cancel := context.WithCancel(context.Background())
	open := &query{stop: func() { cancel(); d.Stop(); q.brain.Forget(d) }}
	if q.open[d.String()] = open; q.broken != nil {
		open.problem = fmt.Errorf("%s: %w", d, q.broken)
		return
	}
	lease, leased := q.leases[d.String()]
	go func() {
		if !leased {
			lease = q.poll(ctx, d, open)
		}
		q.hold(ctx, lease)
		// The next execution asks anew, and has the old value until then.
		q.update(ctx, func() { delete(q.open, d.String()); delete(q.leases, d.String()) })
	}()
}

func (q *queries) update(ctx context.Context, change func()) {
	q.mu.Lock()
	wanted := ctx.Err() == nil
	if wanted {
		change()
	}
	if q.mu.Unlock(); wanted {
		q.changed()
	}
}

// poll returns once the context has ended, or the value is a lease.
func (q *queries) poll(ctx context.Context, d dependency.Dependency, open *query) Lease {
	options, delay, said := &dependency.QueryOptions{AllowStale: true, WaitTime: blockFor}, pace, ""
	for ; ctx.Err() == nil; watch.Sleep(ctx, delay) {
		value, meta, err := d.Fetch(q.clients, options)
		if err != nil {
			if delay, options.WaitIndex = min(2*delay, maxRetryDelay), 0; err.Error() != said {
				said = err.Error()
				q.update(ctx, func() { open.problem = err })
			}
			continue
		}
		if delay, said = pace, ""; meta.LastIndex >= options.WaitIndex {
			options.WaitIndex = meta.LastIndex
		} else {
			options.WaitIndex = 0 // Consul has been restored
		}
		lease, leased := leaseOf(d, value)
		if old, had := q.brain.Recall(d); value == nil && meta.BlockOnNil || had && !leased && reflect.DeepEqual(old, value) {
			continue
		}
		q.update(ctx, func() {
			if q.brain.Remember(d, value); leased {
				q.leases[lease.Query] = lease
			}
			open.problem = nil
		})
		if leased {
			return lease
		}
	}
	return Lease{}
}
