package templates

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/templates/renderer"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// pollEvery is for a file, and for a value that has been refused.
const pollEvery = 2 * time.Second

// values are what a task's templates read of the cluster and of its own files. Each stays as it is while the servers are gone.
type values struct {
	mu  sync.Mutex
	all map[renderer.Need]*watched
}

type watched struct {
	// value is nil until it has come.
	value *renderer.Value
	stop  func()
}

func (v *values) known() map[renderer.Need]renderer.Value {
	v.mu.Lock()
	defer v.mu.Unlock()
	known := map[renderer.Need]renderer.Value{}
	for need, w := range v.all {
		if w.value != nil {
			known[need] = *w.value
		}
	}
	return known
}

func (v *values) keepOnly(needs []renderer.Need) {
	for need, w := range v.all {
		if !slices.Contains(needs, need) {
			w.stop()
			v.mu.Lock()
			delete(v.all, need)
			v.mu.Unlock()
		}
	}
}

// watch begins to keep up with a value, unless it does already.
func (t *task) watch(need renderer.Need) {
	if t.values.all[need] != nil {
		return
	}
	w := &watched{}
	if t.values.all == nil {
		t.values.all = map[renderer.Need]*watched{}
	}
	t.values.all[need] = w
	w.stop = t.work.Go(func(ctx context.Context) {
		t.supply(ctx, need, func(value renderer.Value) {
			t.values.mu.Lock()
			defer t.values.mu.Unlock()
			if w.value == nil || !reflect.DeepEqual(*w.value, value) {
				w.value = &value
				t.changed.Notify()
			}
		})
	})
}

func (t *task) supply(ctx context.Context, need renderer.Need, set func(renderer.Value)) {
	key := wire.WatchKey{Namespace: need.Namespace, Name: need.Name, Alloc: t.alloc.Current().ID, Task: t.name}
	switch need.Source {
	case renderer.OneVariable:
		follow(ctx, t, wire.VariableWatch, key, set, func(v structs.Variable) renderer.Value { return renderer.Value{Variables: []*structs.Variable{&v}} })
	case renderer.VariablesByPrefix:
		follow(ctx, t, wire.VariablesWatch, key, set, func(all []*structs.Variable) renderer.Value { return renderer.Value{Variables: all} })
	case renderer.OneService:
		follow(ctx, t, wire.ServiceWatch, key, set, func(all []*structs.Service) renderer.Value { return renderer.Value{Services: all} })
	case renderer.AllServices:
		follow(ctx, t, wire.CatalogWatch, key, set, func(all []structs.ServiceSummary) renderer.Value { return renderer.Value{Summaries: all} })
	case renderer.TaskFile:
		for ; ctx.Err() == nil; watch.Sleep(ctx, pollEvery) {
			if text, err := t.readFile(need.Name); err != nil {
				set(renderer.Value{Problem: err.Error()})
			} else {
				set(renderer.Value{Text: text})
			}
		}
	}
}

func follow[T any](ctx context.Context, t *task, kind wire.WatchKind[T], key wire.WatchKey, set func(renderer.Value), valueOf func(T) renderer.Value) {
	servers, node := t.Servers()
	for watcher := kind.Watch(servers, node, key); ; {
		switch found, err := watcher.Next(ctx); {
		case ctx.Err() != nil:
			return
		case err != nil:
			set(renderer.Value{Problem: err.Error()})
			watcher.Last = nil
			watch.Sleep(ctx, pollEvery)
		case found == nil:
			set(renderer.Value{})
		default:
			set(valueOf(*found))
		}
	}
}

// readFile takes a path as the task or the host sees it, and cannot leave the task's folders.
func (t *task) readFile(path string) (string, error) {
	dirs := t.alloc.Dir().Task(t.name)
	if inside, ok := strings.CutPrefix(path, dirs.Task+"/"); ok {
		path = inside
	} else if inside, ok := strings.CutPrefix(path, dirs.Alloc+"/"); ok {
		path = allocdir.SharedName + "/" + inside
	}
	inside, err := tmpl.Destination(path)
	if err != nil {
		return "", fmt.Errorf("%.140q names no file in the task's folder", path)
	}
	return t.alloc.Dir().Read(t.name, inside, tmpl.MaxOutput)
}
