package nomad_test

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func inDir(dir string) nomadtest.Option { return func(c *nomad.Config) { c.DataDir = dir } }

// unhurried is for a test that needs its first leader to last, and then waits out a server's silence.
func unhurried(c *nomad.Config) { c.ElectionTimeout = 2 * time.Second }

func joining(others ...*nomad.Server) nomadtest.Option {
	return func(c *nomad.Config) {
		c.BootstrapExpect = 3
		for _, other := range others {
			c.Join = append(c.Join, other.Addr())
		}
	}
}

func without(servers []*nomad.Server, gone *nomad.Server) []*nomad.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *nomad.Server) bool { return s == gone })
}

// mark writes something that hasMark can look for.
func mark(t testing.TB, leader *nomad.Server, name string) {
	t.Helper()
	_, err := leader.Namespaces.Put(t.Context(), &structs.Namespace{Name: name})
	must.NoError(t, err)
}

func hasMark(s *nomad.Server, name string) bool { return s.Cluster().Snapshot().Namespace(name) != nil }

func awaitMark(t *testing.T, name string, servers ...*nomad.Server) {
	t.Helper()
	for _, s := range servers {
		nomadtest.Await(t, "namespace "+name, func() bool { return hasMark(s, name) })
	}
}

func mustFailWith(t *testing.T, class errs.Class, err error) {
	t.Helper()
	must.Eq(t, class, errs.ClassOf(err), must.Sprint(err))
}
