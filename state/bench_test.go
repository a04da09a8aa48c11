package state

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// BenchmarkCycle attaches and releases volumes side by side, in batches as Raft hands them over under load.
func BenchmarkCycle(b *testing.B) {
	const together = 16
	f := newFixture(b)
	for i := range 1000 {
		f.do(register("default", fmt.Sprintf("db[%d]", i)))
	}
	job := &workload.Job{Namespace: "default", ID: "app", Groups: []*workload.Group{{Name: "group", Volumes: []*workload.VolumeRequest{{
		Name: "data", Type: workload.VolumeCSI, Source: "db", PerAlloc: true,
		Capability: structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem},
	}}}}}
	version := f.do(&RegisterJob{Job: job, Eval: &workload.Evaluation{ID: "app"}}).Index

	keys := make([]structs.ClaimKey, together)
	each := func(command func(i int, k structs.ClaimKey) Command) {
		entries := make([]Entry, together)
		for i, k := range keys {
			f.index++
			entries[i] = Entry{Index: f.index, At: time.Unix(int64(f.index), 0), Command: command(i, k)}
		}
		results, err := f.store.ApplyAll(entries)
		must.NoError(b, err)
		for _, result := range results {
			if result.Err != nil {
				must.NoError(b, result.Err)
			}
		}
	}
	call := func(step structs.Step) {
		each(func(_ int, k structs.ClaimKey) Command {
			return &BeginCall{Call: Call{Volume: k.Volume, Step: step, Node: "a", Alloc: k.Alloc}, Instance: "a"}
		})
		each(func(_ int, k structs.ClaimKey) Command { return &EndCall{Volume: k.Volume, Intent: f.index - together} })
	}
	report := func(status workload.ClientStatus, step structs.Step) {
		each(func(_ int, k structs.ClaimKey) Command {
			return &Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: k.Alloc, Status: status}}, Claims: []structs.ClaimReport{{Claim: k, Step: step}}}
		})
	}
	b.ReportAllocs()
	for b.Loop() {
		each(func(i int, _ structs.ClaimKey) Command {
			keys[i] = structs.ClaimKey{Volume: inDefault(fmt.Sprintf("db[%d]", i)), Alloc: structs.AllocID(uuid.NewString())}
			alloc := &workload.Allocation{ID: keys[i].Alloc, Namespace: "default", JobID: "app", GroupName: "group", Index: i, Node: "a"}
			return &Plan{Job: job.Key(), JobIndex: version, Place: []*workload.Allocation{alloc}}
		})
		call(structs.StepControllerPublish)
		report(workload.AllocRunning, structs.StepNodePublish)
		each(func(_ int, k structs.ClaimKey) Command {
			return &Plan{Job: job.Key(), JobIndex: version, Stop: []Stop{{Alloc: k.Alloc}}}
		})
		report(workload.AllocComplete, structs.StepNodeUnpublish)
		call(structs.StepControllerUnpublish)
		each(func(_ int, k structs.ClaimKey) Command { return &FreeClaim{Claim: k} })
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*together), "µs/cycle")
}

// BenchmarkTry is what the leader adds to a request so that a refusal writes nothing.
func BenchmarkTry(b *testing.B) {
	f := newFixture(b)
	for i := range 1000 {
		f.do(register("default", fmt.Sprintf("db[%d]", i)))
	}
	entry, err := Encode(f.snap().Format(), time.Unix(1, 0), register("default", "new"))
	must.NoError(b, err)
	for b.Loop() {
		now, cmd, _ := Decode(entry)
		if err := f.store.Try(now, cmd); err != nil {
			must.NoError(b, err)
		}
	}
}

// BenchmarkRaftSnapshot writes and reads a state of 20,000 volumes.
func BenchmarkRaftSnapshot(b *testing.B) {
	const count = 20_000
	f := newFixture(b)
	for i := range count {
		f.do(register("default", fmt.Sprintf("db[%d]", i)))
	}
	whole := f.bytes()
	for name, run := range map[string]func() error{
		"persist": func() error { return f.snap().Persist(io.Discard) },
		"restore": func() error { return NewStore().Restore(bytes.NewReader(whole)) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must.NoError(b, run())
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/volume")
		})
	}
}
