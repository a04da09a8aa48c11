package nomad_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
)

const servicesOfAnAlloc = 5

// BenchmarkCheckChange has one check after another change, while a node watches each service that does, and the list of all.
func BenchmarkCheckChange(b *testing.B) {
	for _, services := range []int{50, 5000} {
		b.Run(fmt.Sprint(services, " services"), func(b *testing.B) {
			s := nomadtest.Server(b, func(c *nomad.Config) { c.MinHeartbeatTTL = time.Hour })
			node, reports := nodeWithServices(b, s, services)
			watchServices(b, s, reports)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				report := reports[i%len(reports)]
				report.Instances[0].Status = []structs.CheckStatus{structs.CheckCritical, structs.CheckPassing}[i/len(reports)%2]
				must.NoError(b, errorOf(wire.ReportServices.Call(b.Context(), node.link, &wire.ServicesRequest{Identity: node.Identity, Reports: []structs.ServiceReport{report}})))
			}
		})
	}
	b.Run("another entry", func(b *testing.B) {
		s := nomadtest.Server(b)
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			mark(b, s, fmt.Sprint("mark-", i%2))
		}
	})
}

func largeNode(b *testing.B, s *nomad.Server, id structs.NodeID) *bareNode {
	node, info := dialAs(b, s, wire.Identity{Node: id, Secret: "s"}, nil), idleNode().Info
	info.Name, info.Total = string(id), structs.NodeResources{CPU: 1 << 20, MemoryMB: 1 << 20}
	must.NoError(b, errorOf(wire.Register.Call(b.Context(), node.link, &wire.RegisterRequest{Identity: node.Identity, Info: info})))
	return node
}

func nodeWithServices(b *testing.B, s *nomad.Server, services int) (node *bareNode, reports []structs.ServiceReport) {
	node = largeNode(b, s, "runs")
	job := plainJob("many", services/servicesOfAnAlloc)
	placeJob(b, s, job)
	nomadtest.Await(b, "every allocation", func() bool {
		return len(slices.Collect(s.Cluster().Snapshot().JobAllocs(job.Key()))) == job.Groups[0].Count
	})
	for alloc := range s.Cluster().Snapshot().JobAllocs(job.Key()) {
		report := structs.ServiceReport{Alloc: alloc.ID}
		for i := range servicesOfAnAlloc {
			name := fmt.Sprintf("s-%d-%d", len(reports), i)
			report.Instances = append(report.Instances, structs.Instance{ID: name, Name: name, Address: "192.0.2.1", Status: structs.CheckPassing})
		}
		reports = append(reports, report)
	}
	must.NoError(b, errorOf(wire.ReportServices.Call(b.Context(), node.link, &wire.ServicesRequest{Identity: node.Identity, Reports: reports})))
	return node, reports
}

func watchServices(b *testing.B, s *nomad.Server, reports []structs.ServiceReport) {
	var watchers, answered sync.WaitGroup
	b.Cleanup(watchers.Wait)
	node := largeNode(b, s, "watches")
	follow := func(next func(context.Context) error) {
		answered.Add(1)
		watchers.Go(func() {
			err := next(b.Context())
			for answered.Done(); err == nil; {
				err = next(b.Context())
			}
		})
	}
	all := wire.CatalogWatch.Watch(node.link, node.Identity, wire.WatchKey{Namespace: structs.DefaultNamespace})
	follow(func(ctx context.Context) error { return errorOf(all.Next(ctx)) })
	for _, report := range reports {
		one := wire.ServiceWatch.Watch(node.link, node.Identity, wire.WatchKey{Namespace: structs.DefaultNamespace, Name: report.Instances[0].Name})
		follow(func(ctx context.Context) error { return errorOf(one.Next(ctx)) })
	}
	answered.Wait()
}
