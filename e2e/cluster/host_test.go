//go:build linux

package cluster

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestMain(m *testing.M) {
	RunIfHost()
	testenv.Isolate()
	goleak.VerifyTestMain(m)
}

func TestTasksOutliveTheAgentButNotThePower(t *testing.T) {
	testenv.RequireMounts(t)
	agent := filepath.Join(t.TempDir(), "agent")
	must.NoError(t, os.WriteFile(agent, []byte("#!/bin/sh\nsleep 1001 &\nexec sleep 1002\n"), 0o700))
	c, err := New(Options{Binary: agent})
	must.NoError(t, err)
	h := c.Servers[0]
	port, err := net.Listen("tcp", h.address(httpPort)) // on behalf of the script
	must.NoError(t, err)
	defer port.Close()
	bootID := func() string {
		proc, _ := h.proc()
		id, err := os.ReadFile(filepath.Join(proc, "sys/kernel/random/boot_id"))
		must.NoError(t, err)
		return string(id)
	}
	awaitOneTask := func() {
		must.NoError(t, Await(t.Context(), "one task", func() error {
			if len(h.Processes("sleep", "1001")) != 1 {
				return errors.New("there is not")
			}
			return nil
		}))
	}

	must.NoError(t, h.PowerOn())
	awaitOneTask()
	firstBoot := bootID()
	must.NoError(t, h.StopAgent(t.Context(), syscall.SIGKILL))
	must.False(t, h.Answering())
	awaitOneTask()

	h.PowerOff()
	must.NoError(t, h.PowerOn())
	awaitOneTask()
	must.NotEq(t, firstBoot, bootID())
	must.NoError(t, c.Close())
	must.DirNotExists(t, c.Dir)
}
