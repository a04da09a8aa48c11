// Package catalog takes the nodes' word on their services, and lets them watch each other's.
package catalog

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/nomad/watches"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// catalogPace keeps a list of all services, which reads every instance, from being made again for each check that changes.
const catalogPace = 500 * time.Millisecond

// Serve has the router bring the nodes' calls about services to the leader.
func Serve(router *routing.Router, watched *watches.Service) {
	routing.NodeCall[wire.ServicesRequest, wire.Empty]{
		Method: wire.ReportServices, Identity: func(r *wire.ServicesRequest) wire.Identity { return r.Identity }, Serve: report,
	}.Handle(router)
	watches.Serve(watched, wire.ServiceWatch, watches.Source[[]*structs.Service]{Public: true, Read: readService})
	watches.Serve(watched, wire.HostWatch, watches.Source[[]*structs.Service]{Public: true, Read: readHost})
	watches.Serve(watched, wire.CatalogWatch, watches.Source[[]structs.ServiceSummary]{Public: true, Read: readCatalog, Pace: catalogPace})
}

// report commits only what is news. A node repeats all that it has to each new leader.
func report(ctx context.Context, term leader.Term, r *wire.ServicesRequest) (*wire.Empty, error) {
	snap := term.Snapshot()
	node, err := routing.Authenticate(snap, r.Identity)
	if err != nil {
		return nil, err
	}
	news := slices.DeleteFunc(slices.Clone(r.Reports), func(one structs.ServiceReport) bool { return !snap.ServicesAreNews(node.ID, one) })
	if len(news) == 0 {
		return &wire.Empty{}, term.Verify(ctx) // to a later leader it may be news
	}
	_, err = term.Commit(ctx, &state.ReportServices{Node: node.ID, Reports: news})
	return &wire.Empty{}, err
}

func indexOf(s *structs.Service) uint64 { return s.ModifyIndex }

func readService(snap *state.Snapshot, key wire.WatchKey) (*[]*structs.Service, uint64, error) {
	return watches.List(slices.Collect(snap.Services(key.Namespace, key.Name)), indexOf)
}

// readHost never mixes namespaces whose names differ only in case: the one that was made first has the host names.
func readHost(snap *state.Snapshot, key wire.WatchKey) (*[]*structs.Service, uint64, error) {
	var owner *structs.Namespace
	for n := range snap.Namespaces(state.Page{}) {
		if strings.EqualFold(n.Name, key.Namespace) && (owner == nil || n.CreateIndex < owner.CreateIndex) {
			owner = n
		}
	}
	all := slices.Collect(snap.ServicesInAnyCase(key.Namespace, key.Name))
	return watches.List(slices.DeleteFunc(all, func(s *structs.Service) bool { return owner == nil || s.Namespace != owner.Name || !s.GivenOut() }), indexOf)
}

func readCatalog(snap *state.Snapshot, key wire.WatchKey) (*[]structs.ServiceSummary, uint64, error) {
	return watches.List(snap.ServiceSummaries(key.Namespace), func(s structs.ServiceSummary) uint64 {
		text, _ := json.Marshal(s) // it is only text
		return xxhash.Sum64(text)
	})
}
