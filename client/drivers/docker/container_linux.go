package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/supervisor"
)

const (
	role supervisor.Role = "docker"
	// unknownExit is what Docker itself reports for an exit that it missed.
	unknownExit  = 255
	drainTimeout = 5 * time.Second
)

func init() {
	switch {
	case supervisor.StartedAs(role):
		supervisor.Main(prepareContainer)
	case supervisor.StartedAs(guardRole):
		supervisor.Guard(killContainer)
	}
}

// supervisedContainer is a container, as its supervisor sees it.
type supervisedContainer struct {
	plan
	api *client.Client
	id  atomic.Pointer[string]
	// exited is closed when the container has ended, and copied when all its output is in the logs.
	exited, copied chan struct{}
	// pidfd is the main process, or -1 if it is out of sight. With it the lease
	// holds even if the daemon hangs.
	pidfd atomic.Int64
	// killSwitch is set while the container is tied to this process.
	killSwitch atomic.Pointer[supervisor.KillSwitch]
	// wholePins has the source of each pin that is needed only until the container has started.
	wholePins map[string]string

	freezerMu sync.Mutex
	// freezer is nil until a pause has found the container's cgroup.
	freezer *supervisor.CgroupFreezer
}

func prepareContainer(encoded json.RawMessage) (_ supervisor.Workload, err error) {
	w := &supervisedContainer{exited: make(chan struct{}), copied: make(chan struct{}), wholePins: map[string]string{}}
	w.pidfd.Store(-1)
	if err := json.Unmarshal(encoded, &w.plan); err != nil {
		return nil, err
	}
	w.api, err = w.Daemon.connect()
	return w, err
}

func (w *supervisedContainer) Launch(_ []int, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*callTimeout)
	defer cancel()
	if err := w.applyBinds(ctx); err != nil {
		return err
	}
	id, err := w.create(ctx, &w.Config, &w.Host)
	if err != nil {
		return fmt.Errorf("create the container: %w", err)
	}
	w.id.Store(&id)
	if err := os.WriteFile(filepath.Join(w.StateDir, startedFile), []byte(id), 0o600); err != nil {
		return err
	}
	// Podman sets the container up for an attach, but only a start says why that fails.
	stream, unattached := w.attach(id)
	if unattached == nil {
		go w.copyOutput(id, stream, stdout, stderr)
	}
	if _, err := w.api.ContainerStart(ctx, id, client.ContainerStartOptions{}); err != nil || unattached != nil {
		// It may have started all the same, and must not run unsupervised.
		for w.Daemon.remove(context.Background(), id) != nil {
			time.Sleep(retryPause)
		}
		return fmt.Errorf("start the container: %w", cmp.Or(err, unattached))
	}
	if !w.findProcess(id) {
		go w.keepLooking(id)
	}
	if err := w.dropWholePins(); err != nil {
		fmt.Fprintln(os.Stderr, "release the task's mounts:", err) // Release tries again
	}
	return nil
}

// keepLooking is for a daemon that was too slow to say which process the container is.
func (w *supervisedContainer) keepLooking(id string) {
	for !w.findProcess(id) {
		select {
		case <-w.exited:
			return
		case <-time.After(retryPause):
		}
	}
}

func (w *supervisedContainer) create(ctx context.Context, config *container.Config, host *container.HostConfig) (string, error) {
	return w.Daemon.create(ctx, w.api, client.ContainerCreateOptions{Name: w.Name, Config: config, HostConfig: host, NetworkingConfig: w.Networks})
}

func (w *supervisedContainer) attach(id string) (client.ContainerAttachResult, error) {
	return w.api.ContainerAttach(context.Background(), id, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
}

// copyOutput attaches again if the stream breaks while the container runs.
func (w *supervisedContainer) copyOutput(id string, stream client.ContainerAttachResult, stdout, stderr io.Writer) {
	defer close(w.copied)
	for attached := true; ; {
		if attached {
			// However it ends, the rest is the same.
			if w.Config.Tty {
				_, _ = io.Copy(stdout, stream.Reader)
			} else {
				_, _ = stdcopy.StdCopy(stdout, stderr, stream.Reader)
			}
			stream.Close()
		}
		select {
		case <-w.exited:
			return
		case <-time.After(retryPause):
		}
		if attached = w.state(id).Running; attached {
			var err error
			stream, err = w.attach(id)
			attached = err == nil
		}
	}
}

func (w *supervisedContainer) state(id string) (state container.State) {
	ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
	defer cancel()
	if found, err := w.api.ContainerInspect(ctx, id, client.ContainerInspectOptions{}); err == nil && found.Container.State != nil {
		state = *found.Container.State
	}
	return state
}

// findProcess trusts the daemon's process ID only if that process's cgroup names the container.
// It reports whether the daemon answered.
func (w *supervisedContainer) findProcess(id string) (answered bool) {
	state := w.state(id)
	pidfd, err := unix.PidfdOpen(state.Pid, 0)
	if err != nil {
		return state.Status != ""
	}
	if inContainer(state.Pid, id) {
		w.pidfd.Store(int64(pidfd))
		if w.Leased {
			w.killSwitch.Store(killSwitchOfShim(state.Pid, id))
		}
	}
	return true
}

func (w *supervisedContainer) processEnded() bool {
	// Poll passes over a file of -1.
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.pidfd.Load()), Events: unix.POLLIN}}, 0)
	return ready > 0
}

func (w *supervisedContainer) Signal(signal syscall.Signal) error {
	if unix.PidfdSendSignal(int(w.pidfd.Load()), signal, nil, 0) == nil {
		return nil
	}
	id := w.id.Load()
	if id == nil {
		return errors.New("the container does not exist yet")
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
	defer cancel()
	_, err := w.api.ContainerKill(ctx, *id, client.ContainerKillOptions{Signal: strconv.Itoa(int(signal))})
	return err
}

func (w *supervisedContainer) Wait() supervisor.Exit {
	id := *w.id.Load()
	exit := supervisor.Exit{Code: w.awaitExit(id)}
	close(w.exited)
	if killSwitch := w.killSwitch.Load(); killSwitch != nil {
		killSwitch.Disarm()
	}
	if exit.Code != 0 {
		exit.OOMKilled = w.state(id).OOMKilled
	}
	select {
	case <-w.copied:
	case <-time.After(drainTimeout):
	}
	return exit
}

// awaitExit rides out a restart of the daemon, which a container may survive.
func (w *supervisedContainer) awaitExit(id string) int {
	for {
		waiting := w.api.ContainerWait(context.Background(), id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
		select {
		case result := <-waiting.Result:
			return int(result.StatusCode)
		case err := <-waiting.Error:
			if errdefs.IsNotFound(err) || w.processEnded() {
				return unknownExit
			}
		}
		time.Sleep(retryPause)
	}
}

func (w *supervisedContainer) Sync() {
	for _, b := range w.Binds {
		if b.Volume {
			supervisor.SyncVolume(b.Source)
		}
	}
}

func (w *supervisedContainer) Release() {
	if err := unpinAll(w.StateDir); err != nil {
		fmt.Fprintln(os.Stderr, "release the task's mounts:", err)
	}
}
