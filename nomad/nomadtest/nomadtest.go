// Package nomadtest runs real servers inside a test, on loopback, and stops them when it ends.
package nomadtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/pannier-io/pannier/nomad"
)

// An Option changes a server's settings.
type Option func(*nomad.Config)

// Config returns the settings of a lone server in memory.
// It logs at the level in PANNIER_TEST_LOG, or not at all.
func Config(options ...Option) nomad.Config {
	config := nomad.DefaultConfig()
	config.Name, config.BindAddr, config.BootstrapExpect = "server", ownAddress(), 1
	config.Autopilot.ServerStabilizationTime = 0
	for _, option := range options {
		option(&config)
	}
	if level := os.Getenv("PANNIER_TEST_LOG"); level != "" {
		config.Logger = hclog.New(&hclog.LoggerOptions{Name: config.Name, Level: hclog.LevelFromString(level)})
	}
	return config
}

// ownAddress keeps a server off the port of another test's stopped one, whose
// cluster goes on calling there and would take the newcomer in.
func ownAddress() string {
	if runtime.GOOS != "linux" { // elsewhere, loopback has one address
		return "127.0.0.1:0"
	}
	return fmt.Sprintf("127.%d.%d.%d:0", 1+rand.IntN(250), rand.IntN(256), 1+rand.IntN(254))
}

// Steady keeps a slow machine from causing an election, for a test that waits for none.
func Steady(config *nomad.Config) { config.ElectionTimeout = 10 * time.Second }

// Launch starts a server, and does not wait for a leader.
func Launch(t testing.TB, options ...Option) *nomad.Server {
	t.Helper()
	server, err := nomad.New(Config(options...))
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, server.Shutdown()) })
	return server
}

// Server starts a lone server, and returns once it leads.
func Server(t testing.TB, options ...Option) *nomad.Server {
	t.Helper()
	return Leader(t, Launch(t, options...))
}

// Cluster starts servers named s0, s1 and so on, and returns once all know the leader.
func Cluster(t testing.TB, size int, options ...Option) []*nomad.Server {
	t.Helper()
	var servers []*nomad.Server
	for i := range size {
		member := func(config *nomad.Config) {
			config.Name, config.BootstrapExpect = fmt.Sprintf("s%d", i), size
			if i > 0 {
				config.Join = []string{servers[0].Addr()}
			}
		}
		servers = append(servers, Launch(t, append([]Option{member}, options...)...))
	}
	// The leader stops last. A successor that is left alone would wait out an election timeout.
	t.Cleanup(func() {
		for _, server := range servers {
			if !server.Leading() {
				must.NoError(t, server.Shutdown())
			}
		}
	})
	Leader(t, servers...)
	return servers
}

// Leader waits until one of the servers leads, and all the others know it.
func Leader(t testing.TB, servers ...*nomad.Server) (leader *nomad.Server) {
	t.Helper()
	Await(t, "a leader", func() bool {
		leader = nil
		for _, server := range servers {
			if server.LeaderAddr() != servers[0].LeaderAddr() {
				return false
			}
			if server.Leading() && server.LeaderAddr() != "" {
				leader = server
			}
		}
		return leader != nil
	})
	return leader
}

// Await fails the test unless the condition comes to hold.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.BoolFunc(holds), wait.Timeout(30*time.Second), wait.Gap(5*time.Millisecond)), must.Sprint("waited for "+what))
}
