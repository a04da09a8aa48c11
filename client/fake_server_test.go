package client

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// fakeServer gives one node its work, whole each time, and applies its reports. The world's lock guards it.
type fakeServer struct {
	monitor *watch.Monitor
	address string

	// silent servers take calls and answer none.
	silent        bool
	ttl           time.Duration
	servers       []string
	failReports   int
	wantsRegister bool
	// refusal, if set, answers each registration.
	refusal error

	// fetch serves FetchDisk. holdsDisks leaves TakeDisk unanswered, and kept answers KeptFolders.
	fetch      func(context.Context, func(*wire.DiskFrame) error) error
	holdsDisks bool
	kept       []structs.AllocID

	// absent is the run whose absence stands. heartbeatsAtReturn is their count when the last one was ended.
	absent             string
	heartbeatsAtReturn int

	version int
	allocs  map[structs.AllocID]*workload.Allocation
	claims  map[structs.ClaimKey]*wire.ClaimOrder

	session       *rpc.Session
	registrations []*wire.RegisterRequest
	heartbeats    int
	// syncedVersion is the last that the node is known to have applied.
	syncedVersion int
	updates       map[structs.AllocID]workload.AllocUpdate
	reports       []structs.ClaimReport
	usage         []structs.VolumeUsage
}

func newFakeServer(t *testing.T, monitor *watch.Monitor) *fakeServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	s := &fakeServer{
		monitor: monitor, address: listener.Addr().String(), ttl: time.Minute, version: 1,
		allocs: map[structs.AllocID]*workload.Allocation{}, claims: map[structs.ClaimKey]*wire.ClaimOrder{},
		updates: map[structs.AllocID]workload.AllocUpdate{},
	}
	mux := &rpc.Mux{}
	answer(s, mux, wire.Register, s.register)
	answer(s, mux, wire.Heartbeat, s.heartbeat)
	answer(s, mux, wire.Report, s.report)
	answer(s, mux, wire.Usage, func(r *wire.UsageRequest) (*wire.Empty, error) {
		s.usage = append(s.usage, r.Volumes...)
		return nil, nil
	})
	answer(s, mux, wire.Drain, func(*wire.DrainRequest) (*wire.Empty, error) {
		return nil, errs.Errorf(errs.Conflict, "this server drains nothing")
	})
	s.serveDisks(mux)
	s.serveAbsences(mux)
	wire.Sync.Handle(mux, s.sync)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		(&rpc.Server{Mux: mux}).Serve(ctx, listener)
	}()
	t.Cleanup(func() { cancel(); <-done })
	return s
}

func answer[Request, Reply any](s *fakeServer, mux *rpc.Mux, method rpc.Method[Request, Reply], serveLocked func(*Request) (*Reply, error)) {
	method.Handle(mux, func(ctx context.Context, request *Request) (reply *Reply, err error) {
		lost := s.monitor.Await(ctx, func() bool {
			if !s.silent {
				reply, err = serveLocked(request)
				s.monitor.WakeLocked()
			}
			return !s.silent
		})
		if lost != nil {
			return nil, lost
		}
		return reply, err
	})
}

func (s *fakeServer) register(r *wire.RegisterRequest) (*wire.HeartbeatReply, error) {
	s.registrations, s.wantsRegister = append(s.registrations, r), false
	return &wire.HeartbeatReply{TTL: s.ttl, Servers: s.servers}, s.refusal
}

func (s *fakeServer) heartbeat(*wire.HeartbeatRequest) (*wire.HeartbeatReply, error) {
	if len(s.registrations) == 0 {
		return nil, errs.Errorf(errs.NotFound, "unknown node")
	}
	if isRevoked(s.refusal) {
		return nil, s.refusal
	}
	s.heartbeats++
	return &wire.HeartbeatReply{TTL: s.ttl, Servers: s.servers, Register: s.wantsRegister}, nil
}

func (s *fakeServer) sync(ctx context.Context, r *wire.SyncRequest) (*wire.SyncReply, error) {
	s.monitor.Change(func() {
		s.session = rpc.Caller(ctx)
		s.syncedVersion, _ = strconv.Atoi(r.Cursor)
	})
	reply := &wire.SyncReply{Full: true}
	err := s.monitor.Await(ctx, func() bool {
		if reply.Cursor = strconv.Itoa(s.version); s.silent || reply.Cursor == r.Cursor {
			return false
		}
		reply.Witnesses = &witness.Orders{Absent: s.absent}
		for _, alloc := range s.allocs {
			reply.Allocs, reply.Jobs = append(reply.Allocs, new(*alloc)), append(reply.Jobs, alloc.Job)
		}
		for _, order := range s.claims {
			reply.Claims = append(reply.Claims, new(*order))
		}
		return true
	})
	return reply, err
}

func (s *fakeServer) report(r *wire.ReportRequest) (*wire.Empty, error) {
	if s.failReports > 0 {
		s.failReports--
		return nil, errs.Errorf(errs.Unavailable, "no leader")
	}
	for _, update := range r.Allocs {
		s.updates[update.ID] = update
		if alloc := s.allocs[update.ID]; alloc != nil {
			alloc.Status, alloc.Tasks = update.Status, update.Tasks
			s.version++
		}
		if update.Status.Terminal() {
			delete(s.allocs, update.ID)
			s.changeClaims(update.ID, func(c *structs.Claim) *structs.Claim { return c.Release(true, time.Now()) })
		}
	}
	for _, report := range r.Claims {
		s.reports = append(s.reports, report)
		s.changeClaims(report.Claim.Alloc, func(c *structs.Claim) *structs.Claim {
			if c.Key() != report.Claim {
				return c
			}
			return c.ApplyReport(report, time.Now())
		})
	}
	return nil, nil
}

func (s *fakeServer) changeClaims(alloc structs.AllocID, change func(*structs.Claim) *structs.Claim) {
	for key, order := range s.claims {
		if key.Alloc != alloc {
			continue
		}
		next := change(order.Claim)
		if next != order.Claim {
			order.Claim = next
			s.version++
		}
		if next == nil || next.State > structs.ClaimUnpublishing {
			delete(s.claims, key)
		}
	}
}

// instance returns the plugin as the node last registered it, or the zero value.
func (s *fakeServer) instance(role structs.PluginType) structs.PluginInstance {
	if last := len(s.registrations) - 1; last >= 0 {
		for _, instance := range s.registrations[last].Plugins {
			if instance.Role == role {
				return *instance
			}
		}
	}
	return structs.PluginInstance{}
}
