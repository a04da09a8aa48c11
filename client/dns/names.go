package dns

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/pannier-io/pannier/client/internal/background"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

const (
	// maxNames leaves half of a node's watches to templates.
	maxNames = 1000
	// idleAfter ends the watch of a name that nobody asks for. What was last known of it stays.
	idleAfter = 10 * time.Minute
	// A query waits this long for the servers, from the start of its name's watch.
	waitIfKnown, waitIfNew = 500 * time.Millisecond, 3 * time.Second
)

// savedTable lets the next agent answer while the servers are gone.
const savedTable store.Table[saved] = "dns"

type saved struct {
	Namespace, Name string
	Targets         []target
}

// A target is as much of an instance as an answer needs.
type target struct {
	Address, Datacenter string
	Port, Weight        int
	Tags                []string
}

// names are those that have been asked for on this node.
type names struct {
	file  *store.Store
	watch func(wire.WatchKey) *wire.Watcher[[]*structs.Service]
	work  *background.Group

	monitor watch.Monitor
	all     map[wire.WatchKey]*name
}

type name struct {
	targets []target
	// known is true once there has been an answer, and fresh once the present watch has had one.
	known, fresh bool
	// stop is nil unless it is watched.
	stop             func()
	watchedAt, asked time.Time
}

func rowOf(key wire.WatchKey) string { return key.Namespace + "/" + key.Name }

func (n *names) load() {
	rows, _ := savedTable.All(n.file) // a row that cannot be read is asked for again
	for _, row := range rows {
		n.all[wire.WatchKey{Namespace: row.Namespace, Name: row.Name}] = &name{targets: row.Targets, known: true}
	}
}

// lookUp reports whether the servers have ever said what the name has.
func (n *names) lookUp(ctx context.Context, key wire.WatchKey) ([]target, bool) {
	n.monitor.Lock()
	found := n.all[key]
	if found == nil {
		n.makeRoomLocked()
		found = &name{}
		n.all[key] = found
	}
	var watching context.Context
	if found.asked = time.Now(); found.stop == nil {
		watching, found.stop = context.WithCancel(context.WithoutCancel(ctx))
		found.watchedAt = found.asked
	}
	until := found.watchedAt.Add(waitIfNew)
	if found.known {
		until = found.watchedAt.Add(waitIfKnown)
	}
	if n.monitor.Unlock(); watching != nil {
		context.AfterFunc(watching, n.work.Go(func(ctx context.Context) { n.follow(ctx, key, found) }))
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	_ = n.monitor.Await(ctx, func() bool { return found.fresh })
	n.monitor.Lock()
	defer n.monitor.Unlock()
	return found.targets, found.known
}

// makeRoomLocked forgets a name that has no instances before any that has, so that mistyped ones push out no others.
func (n *names) makeRoomLocked() {
	if len(n.all) < maxNames {
		return
	}
	var key wire.WatchKey
	var least *name
	for k, other := range n.all {
		if empty := len(other.targets) == 0; least == nil || empty && len(least.targets) > 0 || empty == (len(least.targets) == 0) && other.asked.Before(least.asked) {
			key, least = k, other
		}
	}
	least.endWatch()
	delete(n.all, key)
	savedTable.Delete(n.file, rowOf(key))
}

func (n *name) endWatch() {
	if n.stop != nil {
		n.stop()
	}
	n.stop, n.fresh = nil, false
}

func (n *names) follow(ctx context.Context, key wire.WatchKey, own *name) {
	for watcher := n.watch(key); ctx.Err() == nil; {
		found, err := watcher.Next(ctx)
		if err != nil {
			watch.Sleep(ctx, time.Second)
			continue
		}
		var targets []target
		for _, s := range *cmp.Or(found, new([]*structs.Service)) {
			targets = append(targets, target{s.Instance.Address, s.Datacenter, s.Instance.Port, s.Instance.Weight, s.Instance.Tags})
		}
		n.monitor.Change(func() {
			switch {
			case n.all[key] != own || own.stop == nil:
				return
			case len(targets) > 0 && !reflect.DeepEqual(targets, own.targets):
				savedTable.Put(n.file, rowOf(key), &saved{key.Namespace, key.Name, targets})
			case len(targets) == 0 && len(own.targets) > 0:
				savedTable.Delete(n.file, rowOf(key))
			}
			own.targets, own.known, own.fresh = targets, true, true
		})
	}
}

func (n *names) endIdleWatches(ctx context.Context) {
	for ; ctx.Err() == nil; watch.Sleep(ctx, idleAfter) {
		n.monitor.Change(func() {
			for _, one := range n.all {
				if time.Since(one.asked) > idleAfter {
					one.endWatch()
				}
			}
		})
	}
}
