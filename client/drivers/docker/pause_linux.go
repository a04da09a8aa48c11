package docker

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/pannier-io/pannier/client/supervisor"
)

// Freezer goes past the daemon where it may, so that one which hangs keeps no container paused.
func (w *supervisedContainer) Freezer() (supervisor.Freezer, error) {
	w.freezerMu.Lock()
	defer w.freezerMu.Unlock()
	if w.freezer != nil {
		return w.freezer, nil
	}
	id := *w.id.Load()
	for _, dir := range controllerGroups("freezer", supervisor.ReadProc(w.state(id).Pid, "cgroup"), id) {
		// The record comes first, for whoever has to thaw the container without this process.
		if err := os.WriteFile(filepath.Join(w.StateDir, supervisor.FreezerFile), []byte(dir), 0o600); err != nil {
			return nil, err
		}
		if freezer, err := supervisor.OpenCgroupFreezer(dir); err == nil {
			w.freezer = freezer
			return freezer, nil
		}
	}
	return daemonFreezer{w, id}, nil
}

// controllerGroups returns the folders that may be the container's own for the controller, given a list of its main process's groups.
func controllerGroups(controller, list, id string) (dirs []string) {
	roots := map[string]string{"": "/sys/fs/cgroup", controller: "/sys/fs/cgroup/" + controller}
	for line := range strings.Lines(list) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 || roots[fields[1]] == "" {
			continue
		}
		// A container may have made groups below its own.
		if above, rest, found := strings.Cut(fields[2], id); found && !strings.Contains(above, "/../") {
			suffix, _, _ := strings.Cut(rest, "/")
			dirs = append(dirs, roots[fields[1]]+above+id+suffix)
		}
	}
	return dirs
}

// daemonFreezer is for an agent that cannot reach the container's cgroup.
type daemonFreezer struct {
	*supervisedContainer
	container string
}

func (f daemonFreezer) Freeze() error {
	ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
	defer cancel()
	if _, err := f.api.ContainerPause(ctx, f.container, client.ContainerPauseOptions{}); err != nil && !f.Frozen() {
		return err
	}
	return nil
}

func (f daemonFreezer) Frozen() bool { return f.state(f.container).Paused }

func (f daemonFreezer) Thaw() error {
	ctx, cancel := context.WithTimeout(context.Background(), briefTimeout)
	defer cancel()
	_, err := f.api.ContainerUnpause(ctx, f.container, client.ContainerUnpauseOptions{})
	if err == nil || errdefs.IsNotFound(err) {
		return nil
	}
	if state := f.state(f.container); state.Status != "" && !state.Paused {
		return nil
	}
	return err
}
