//go:build linux

package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
)

// settle stops every job and waits for every volume to be free. It cannot
// expect that of a cluster that the test has left with a client or a quorum down.
func (w *World) settle() {
	silent := slices.DeleteFunc(w.Hosts(), (*cluster.Host).Answering)
	clientDown := slices.ContainsFunc(silent, func(h *cluster.Host) bool { return !h.IsServer })
	if w.t.Failed() || w.t.Skipped() || clientDown || 2*len(silent) >= len(w.Servers) {
		return
	}
	w.Provider.HealAll()
	w.Leader()
	jobs, _, err := w.API().In(api.AllNamespaces).Jobs(w.Ctx, api.Query{})
	w.Must(err)
	for _, job := range jobs {
		if !job.Stop && !strings.HasPrefix(job.ID, pluginJobPrefix) {
			_, err := w.API().In(job.Namespace).StopJob(w.Ctx, job.ID, false)
			w.Must(err)
		}
	}
	w.Await("everything to be released", w.released)
}

func (w *World) released() error {
	volumes, _, err := w.API().In(api.AllNamespaces).Volumes(w.Ctx, api.VolumeFilter{}, api.Query{})
	for _, stub := range volumes {
		err = errors.Join(err, w.unclaimed(stub.Namespace, stub.ID))
	}
	for name := range w.Provider.Disks() {
		err = errors.Join(err, w.idle(name))
	}
	mounts, listErr := mountinfo.GetMounts(mountinfo.PrefixFilter(w.Dir))
	for _, mount := range mounts {
		err = errors.Join(err, fmt.Errorf("%s is mounted", mount.Mountpoint))
	}
	return errors.Join(err, listErr)
}

func (w *World) unclaimed(namespace, id string) error {
	v, _, err := w.API().In(namespace).Volume(w.Ctx, id, api.Query{})
	if err == nil && len(v.Claims)+len(v.Attachments) > 0 {
		return fmt.Errorf("%s has %d claims and %d attachments: %s", id, len(v.Claims), len(v.Attachments), v.Summary)
	}
	return err
}

func (w *World) idle(name string) error {
	if disk := w.Provider.Disk(name); !disk.Idle() {
		return fmt.Errorf("the provider has %+v", disk)
	}
	return nil
}

func (w *World) close(calls *os.File) {
	w.Stop()
	for _, fault := range w.Provider.Faults() {
		w.t.Error("broken rule:", fault)
	}
	err := errors.Join(w.Provider.Close(), calls.Close())
	logs, _ := filepath.Glob(filepath.Join(w.Dir, "*.log"))
	for _, log := range logs {
		text, _ := os.ReadFile(log)
		for _, sign := range []string{"panic: ", "fatal error: ", "DATA RACE", Secret} {
			if strings.Contains(string(text), sign) {
				w.t.Errorf("%s contains %q", filepath.Base(log), sign)
			}
		}
	}
	if w.t.Failed() {
		w.WriteLogTails(w.t.Output(), 40)
	}
	if os.Getenv("PANNIER_TEST_KEEP") != "" {
		w.t.Log("kept", w.Dir)
	} else {
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		w.t.Error(err)
	}
}
