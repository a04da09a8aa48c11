package nomad_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
)

func inPlaceOf(s *nomad.Server) nomadtest.Option {
	return func(c *nomad.Config) { c.BindAddr = s.Addr() }
}

// logLines keeps a server's messages.
type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logLines) Accept(_ string, _ hclog.Level, message string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(&l.text, message, args)
}

func (l *logLines) await(t *testing.T, words string) {
	t.Helper()
	nomadtest.Await(t, "the log to say "+words, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), words)
	})
}

func launchLogged(t *testing.T, options ...nomadtest.Option) (*nomad.Server, *logLines) {
	t.Helper()
	lines, logger := &logLines{}, hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard})
	logger.RegisterSink(lines)
	config := nomadtest.Config(options...)
	config.Logger = logger
	s, err := nomad.New(config)
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, s.Shutdown()) })
	return s, lines
}

// markSomewhere writes through whichever of the servers leads, and returns that one.
func markSomewhere(t *testing.T, name string, servers ...*nomad.Server) (leader *nomad.Server) {
	t.Helper()
	nomadtest.Await(t, "a write", func() bool {
		leader = nomadtest.Leader(t, servers...)
		_, err := leader.Namespaces.Put(t.Context(), &structs.Namespace{Name: name})
		return err == nil
	})
	return leader
}

func hasNoPeers(s *nomad.Server) bool {
	peers, _ := s.Members.Peers()
	return len(peers) == 0
}

func clusterIn(t *testing.T, dir string) string {
	var stored struct{ Cluster string }
	text, err := os.ReadFile(filepath.Join(dir, "server.json"))
	must.NoError(t, err)
	must.NoError(t, json.Unmarshal(text, &stored))
	return stored.Cluster
}

func TestAWipedServerGivesNoVoteUntilItHasCaughtUp(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]string{"folder": "", "raft": "raft", "log": "raft/wal"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, dirs := durableCluster(t)
			behind := without(servers, markSomewhere(t, "early", servers...))[0]
			awaitMark(t, "early", behind)
			must.NoError(t, behind.Crash())
			leader := markSomewhere(t, "kept", without(servers, behind)...)
			wiped := without(without(servers, behind), leader)[0]
			must.NoError(t, wiped.Crash())
			must.NoError(t, leader.Crash())
			must.NoError(t, os.RemoveAll(filepath.Join(dirs[wiped], lost)))

			fresh := nomadtest.Launch(t, inDir(dirs[wiped]), inPlaceOf(wiped), joining(servers...))
			must.NotEq(t, wiped.Members.Self().ID, fresh.Members.Self().ID)
			candidate, log := launchLogged(t, inDir(dirs[behind]), inPlaceOf(behind), joining(servers...))
			log.await(t, "and not "+wiped.Members.Self().ID)
			must.False(t, candidate.CaughtUp() || fresh.CaughtUp())

			back := nomadtest.Launch(t, inDir(dirs[leader]), inPlaceOf(leader), joining(servers...))
			awaitVoters(t, back, candidate, fresh)
			must.True(t, fresh.CaughtUp() && hasMark(fresh, "kept"))
			must.Eq(t, clusterIn(t, dirs[leader]), clusterIn(t, dirs[wiped]))
		})
	}
}

func TestTheLastServerWithDataSaysHowToCarryOn(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t)
	survivor := markSomewhere(t, "kept", servers...)
	for _, s := range servers {
		must.NoError(t, s.Crash())
	}
	var fresh []*nomad.Server
	for i, s := range without(servers, survivor) {
		must.NoError(t, os.RemoveAll(filepath.Join(dirs[s], []string{"", "raft"}[i])))
		fresh = append(fresh, nomadtest.Launch(t, inDir(dirs[s]), inPlaceOf(s), joining(servers...)))
	}
	stuck, log := launchLogged(t, inDir(dirs[survivor]), inPlaceOf(survivor))
	list := fmt.Sprintf(`[{"id": %q, "address": %q}]`, survivor.Members.Self().ID, survivor.Addr())
	log.await(t, list)

	must.NoError(t, stuck.Shutdown())
	must.NoError(t, os.WriteFile(filepath.Join(dirs[survivor], "raft", "peers.json"), []byte(list), 0o600))
	awaitVoters(t, append(fresh, nomadtest.Launch(t, inDir(dirs[survivor]), inPlaceOf(survivor)))...)
	awaitMark(t, "kept", fresh...)
}

func TestNoClusterIsFoundedBesideOneThatIsOff(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := nomadtest.Server(t, inDir(dir))
	mark(t, first, "kept")
	must.NoError(t, first.Shutdown())

	wiped, log := launchLogged(t, func(c *nomad.Config) { c.Join = []string{first.Addr()} })
	log.await(t, "one may exist at "+first.Addr())
	must.True(t, hasNoPeers(wiped))
	nomadtest.Launch(t, inDir(dir), inPlaceOf(first))
	awaitMark(t, "kept", wiped)
}

func TestAServerThatHeardOfAClusterFoundsNoOther(t *testing.T) {
	t.Parallel()
	wiped, log := launchLogged(t, inDir(t.TempDir()), func(c *nomad.Config) { c.BootstrapExpect = 2 })
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{wiped.Addr()}})
	defer link.Close()
	off := nomadtest.Launch(t, joining())
	must.NoError(t, off.Shutdown())
	_, err := wire.Greet.Call(t.Context(), link, &wire.Greeting{ID: "off", Region: "global", Address: off.Addr(), Peers: []string{"off", "wiped"}})
	must.NoError(t, err)
	log.await(t, "one may exist at "+off.Addr())
}

func TestALoneServerThatLostItsLogFoundsNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must.NoError(t, nomadtest.Server(t, inDir(dir)).Shutdown())
	must.NoError(t, os.RemoveAll(filepath.Join(dir, "raft")))
	s, log := launchLogged(t, inDir(dir))
	log.await(t, "restore a backup")
	must.True(t, hasNoPeers(s))
}

func TestAWipedFounderIsFoundByItsCluster(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, func(c *nomad.Config) { c.ElectionTimeout = 500 * time.Millisecond })
	wiped := without(servers, markSomewhere(t, "kept", servers...))[0]
	must.NoError(t, wiped.Crash())
	// It has bootstrap_expect = 1 and no retry_join, as the first server of a cluster that grew.
	fresh := nomadtest.Launch(t, inDir(t.TempDir()), inPlaceOf(wiped), unhurried)
	awaitVoters(t, append(without(servers, wiped), fresh)...)
	must.True(t, hasMark(fresh, "kept"))
}

func TestAnotherClustersServerAtAKnownAddressIsLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	other := nomadtest.Server(t, inDir(dir))
	mark(t, other, "theirs")
	must.NoError(t, other.Shutdown())
	servers := nomadtest.Cluster(t, 3)
	gone := without(servers, markSomewhere(t, "ours", servers...))[0]
	must.NoError(t, gone.Crash())

	stranger, log := launchLogged(t, inDir(dir), inPlaceOf(gone))
	log.await(t, "and not "+gone.Members.Self().ID)
	mark(t, nomadtest.Leader(t, stranger), "more")
	must.False(t, hasMark(stranger, "ours"))
	leader := markSomewhere(t, "later", without(servers, gone)...)
	must.False(t, slices.ContainsFunc(leader.Members.List(), func(m membership.Member) bool { return m.ID == stranger.Members.Self().ID }))
}

func TestANewServerBelongsToTheFirstClusterThatReachesIt(t *testing.T) {
	t.Parallel()
	s := nomadtest.Launch(t, joining())
	call := func(cluster string) error {
		conn, err := rpc.DialRaft(t.Context(), s.Addr(), nil, &rpc.RaftHeader{Cluster: cluster, From: "leader of " + cluster, To: s.Members.Self().ID})
		if err != nil {
			return err
		}
		return conn.Close()
	}
	must.NoError(t, call("one"))
	must.ErrorContains(t, call("two"), "another cluster")
}

// copyOf copies a folder, and leaves its identity as the last release wrote it if bare is set.
func copyOf(t *testing.T, dir, id string, bare bool) string {
	copied := t.TempDir()
	must.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	if bare {
		must.NoError(t, os.Remove(filepath.Join(copied, "raft", "wal", "server.json")))
		must.NoError(t, os.WriteFile(filepath.Join(copied, "server.json"), fmt.Appendf(nil, `{"Format":1,"ID":%q}`, id), 0o600))
	}
	return copied
}

func TestACopyOfARunningServerTakesNoPart(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t, unhurried)
	stopped := without(servers, markSomewhere(t, "early", servers...))[0]
	awaitMark(t, "early", stopped)
	must.NoError(t, stopped.Shutdown())
	id := stopped.Members.Self().ID
	copied, bare := copyOf(t, dirs[stopped], id, false), copyOf(t, dirs[stopped], id, true)
	original := nomadtest.Launch(t, inDir(dirs[stopped]), inPlaceOf(stopped), unhurried)
	servers = append(without(servers, stopped), original)
	mustNotStart(t, "a copy of the folder of the one at "+original.Addr(), inDir(copied), unhurried)

	// This one does not know where it came from, so it falls to the others to refuse it.
	clone, log := launchLogged(t, inDir(bare))
	log.await(t, "has the ID of the one running at "+original.Addr())
	log.await(t, "knows this one's ID at "+original.Addr())
	markSomewhere(t, "later", servers...)
	awaitMark(t, "later", original)
	awaitVoters(t, servers...)
	must.False(t, clone.CaughtUp() || hasMark(clone, "later"))

	must.NoError(t, original.Shutdown())
	mustNotStart(t, "a copy of the folder", inDir(copied))
}

func TestAClusterWithNoIDGetsOne(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t)
	markSomewhere(t, "kept", servers...)
	awaitMark(t, "kept", servers...)
	for _, s := range servers {
		must.NoError(t, s.Crash())
		dirs[s] = copyOf(t, dirs[s], s.Members.Self().ID, true)
	}
	for _, s := range servers {
		must.Eq(t, s.Members.Self().ID, nomadtest.Launch(t, inDir(dirs[s]), inPlaceOf(s)).Members.Self().ID)
	}
	nomadtest.Await(t, "one ID in every folder", func() bool {
		id := clusterIn(t, dirs[servers[0]])
		return id != "" && clusterIn(t, dirs[servers[1]]) == id && clusterIn(t, dirs[servers[2]]) == id
	})
}
