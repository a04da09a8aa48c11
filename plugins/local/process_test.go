//go:build linux

package local

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pannier-io/pannier/internal/testenv"
)

const processVariable = "PANNIER_TEST_LOCAL_PLUGIN"

// A process is a plugin that runs apart from the test, and can be killed.
type process struct {
	Dir, Endpoint string
	// Hidden lists loop devices that it cannot see, as if they were on another machine.
	Hidden   string
	Patience time.Duration
	// Freeze is a volume that it freezes, and never finishes copying.
	Freeze string
}

// runAsProcess returns only in the test itself.
func runAsProcess() {
	var p process
	if json.Unmarshal([]byte(os.Getenv(processVariable)), &p) == nil {
		fmt.Fprintln(os.Stderr, p.run())
		os.Exit(1)
	}
}

func (p process) run() error {
	for device := range strings.FieldsSeq(p.Hidden) {
		if err := unix.Mount("/dev/null", device, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	ready := func() { fmt.Println() }
	config := Config{Dir: p.Dir, Endpoint: p.Endpoint, NodeID: "far", Ready: ready, copyPatience: p.Patience}
	if p.Freeze == "" {
		return Serve(context.Background(), config)
	}
	plugin, err := open(context.Background(), config)
	if err != nil {
		return err
	}
	return plugin.volumes.with(context.Background(), p.Freeze, func(v *volume) error {
		return eachLoop(plugin.volumes.data(v.ID), func(device *loop) error {
			root, err := v.Filesystem.open(device, nil)
			if err != nil {
				return err
			}
			return plugin.whileFrozen([]*mountedImage{{volume: v, root: root}}, func() error {
				ready()
				<-time.After(time.Hour)
				return nil
			})
		})
	})
}

type controller struct {
	csi.ControllerClient
	csi.GroupControllerClient
}

// start runs the process on the rig's folder. kill ends its whole process group.
func (r rig) start(p process) (_ controller, kill func()) {
	p.Dir, p.Endpoint = r.config.Dir, filepath.Join(testenv.ShortDir(r.t), "csi.sock")
	text, err := json.Marshal(p)
	must.NoError(r.t, err)
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), processVariable+"="+string(text)), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Setpgid: true}
	ready, err := cmd.StdoutPipe()
	must.NoError(r.t, err)
	must.NoError(r.t, cmd.Start())
	kill = func() {
		if cmd.ProcessState == nil {
			must.NoError(r.t, unix.Kill(-cmd.Process.Pid, unix.SIGKILL))
			_ = cmd.Wait() // it was killed
		}
	}
	r.t.Cleanup(kill)
	_, err = ready.Read(make([]byte, 1))
	must.NoError(r.t, err)
	conn, err := grpc.NewClient("unix://"+p.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return controller{csi.NewControllerClient(conn), csi.NewGroupControllerClient(conn)}, kill
}

func (r rig) device(id string) string {
	device, err := findLoop(r.volumes.data(id), false)
	must.NoError(r.t, err)
	must.NotNil(r.t, device)
	defer device.Close()
	return device.Name()
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.Timeout(time.Minute), wait.Gap(10*time.Millisecond), wait.BoolFunc(done)), must.Sprint("waiting for ", what))
}
