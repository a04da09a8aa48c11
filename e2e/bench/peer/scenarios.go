//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/provider"
)

type scenario struct {
	name    string
	writers int
	measure func(context.Context, *rig, []string) ([]figure, error)
}

var scenarios = []scenario{{"handover", 1, handover}, {"drain", 32, drain}}

// playScenario is the init of a run's namespaces. It prints a result in JSON.
func playScenario(name, binary, dir string) error {
	if err := prepareInit(); err != nil {
		return err
	}
	ctx := context.Background()
	s := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })]
	volumes := make([]string, s.writers)
	for i := range volumes {
		volumes[i] = fmt.Sprintf("db%02d", i)
	}
	r, err := startRig(ctx, binary, dir)
	if err != nil {
		return err
	}
	if err := r.startWriters(ctx, volumes); err != nil {
		return err
	}
	figures, err := s.measure(ctx, r, volumes)
	if err != nil {
		return err
	}
	if err := r.stopWriters(ctx, volumes); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result{figures, r.provider.Faults()})
}

// handover moves a writer back and forth with an instant provider, so all of the downtime is the scheduler's.
func handover(ctx context.Context, r *rig, volumes []string) ([]figure, error) {
	const rounds, rest = 9, time.Second
	var downtimes []float64
	for from, to := r.a, r.b; len(downtimes) < rounds; from, to = to, from {
		moves, err := r.drain(ctx, from, to, volumes)
		if err != nil {
			return nil, err
		}
		downtimes = append(downtimes, moves[0].downtime.Seconds()*1000)
		time.Sleep(rest)
		if _, err := r.api.DrainNode(ctx, from.nodeID, api.DrainRequest{MarkEligible: true}); err != nil {
			return nil, err
		}
	}
	return []figure{{"median downtime, ms", median(downtimes)}, {"longest downtime, ms", slices.Max(downtimes)}}, nil
}

// drain empties a node of its writers. An attach and a detach take half a second each.
func drain(ctx context.Context, r *rig, volumes []string) ([]figure, error) {
	const settling = 2 * time.Second
	time.Sleep(settling)
	memory := r.a.memoryMB()

	slow := provider.Trouble{Delay: 500 * time.Millisecond}
	r.provider.Inject("", provider.Attach, slow)
	r.provider.Inject("", provider.Detach, slow)
	moves, err := r.drain(ctx, r.a, r.b, volumes)
	if err != nil {
		return nil, err
	}
	var took, downtimes []float64
	for _, m := range moves {
		took, downtimes = append(took, m.took.Seconds()), append(downtimes, m.downtime.Seconds())
	}
	return []figure{{"all moved, s", slices.Max(took)}, {"median downtime, s", median(downtimes)}, {"client memory, MB", memory}}, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
