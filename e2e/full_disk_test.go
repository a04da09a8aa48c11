//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

func TestFullDiskStopsWritesOnlyIfNoServerHasRoom(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Options{Servers: 3, Clients: []string{}})
	for _, h := range w.Servers {
		w.Must(os.MkdirAll(h.Dir, 0o711))
		w.Must(unix.Mount("tmpfs", h.Dir, "tmpfs", 0, "size=32m"))
		t.Cleanup(func() { must.NoError(t, unix.Unmount(h.Dir, unix.MNT_DETACH)) })
	}
	w.Boot()
	ballast := func(h *cluster.Host) string { return filepath.Join(h.Dir, "ballast") }
	fill := func(h *cluster.Host) {
		must.ErrorIs(t, os.WriteFile(ballast(h), make([]byte, 32<<20), 0o600), unix.ENOSPC)
	}
	write := func(name string) error { return w.API().ApplyNamespace(w.Ctx, &api.Namespace{Name: name}) }

	w.Must(write("before"))
	first := w.Leader()
	fill(first)
	w.Await("a write", func() error { return write("elsewhere") })
	must.NotEq(t, first.Name, w.Leader().Name)

	for _, h := range w.Servers {
		fill(h)
	}
	w.Until("a refusal that names the cause", func() bool {
		err := write("refused")
		must.Error(t, err)
		return strings.Contains(err.Error(), "disk is full")
	})

	w.Must(os.Remove(ballast(first)))
	w.Await("a write", func() error { return write("after") })
	must.Eq(t, first.Name, w.Leader().Name)
	namespaces, _, err := w.API().Namespaces(w.Ctx, api.Query{})
	w.Must(err)
	var names []string
	for _, namespace := range namespaces {
		names = append(names, namespace.Name)
	}
	must.Eq(t, []string{"after", "before", "default", "elsewhere"}, names)
}
