//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/e2e/cluster"
)

// reading is what a server says of its own process.
type reading struct{ heap, goroutines float64 }

// read comes after a collection, which a heap profile brings about.
func (r *rig) read(server *cluster.Host) (now reading, err error) {
	if err := r.profile(server, "heap", "heap-"+server.Name); err != nil {
		return now, err
	}
	values, err := r.gauges(server)
	if err != nil {
		return now, err
	}
	now = reading{heap: values["go_memstats_heap_alloc_bytes"], goroutines: values["go_goroutines"]}
	if now.heap == 0 {
		err = fmt.Errorf("the metrics of %s lack its heap", server.Name)
	}
	return now, err
}

func (r *rig) gauges(server *cluster.Host) (map[string]float64, error) {
	metrics, err := server.API().Metrics(r.ctx)
	if err != nil {
		return nil, err
	}
	values := map[string]float64{}
	for _, gauge := range metrics.Gauges {
		values[gauge.Name] = gauge.Value
	}
	return values, nil
}

// profileCPU profiles the leader from now on, if that was asked for. The function that it returns waits for the end.
func (r *rig) profileCPU(name string, length time.Duration) (wait func() error) {
	var profiling errgroup.Group
	if r.options.profiles != "" {
		profiling.Go(func() error { return r.profile(r.leader, fmt.Sprint("profile?seconds=", length.Seconds()), name) })
	}
	return profiling.Wait
}

// profile fetches one of a server's profiles, and keeps it under the name if that was asked for.
func (r *rig) profile(server *cluster.Host, path, name string) error {
	data, err := r.get(server, "agent/pprof/"+path)
	if err != nil || r.options.profiles == "" {
		return err
	}
	return os.WriteFile(filepath.Join(r.options.profiles, name+".prof"), data, 0o644)
}

func (r *rig) get(server *cluster.Host, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, server.URL()+"/v1/"+path, nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, data)
	}
	return data, err
}
