package copiers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// longestHold sets the pace of a copier's progress.
const longestHold = time.Second

// answer commits what is new in a copier's status, and replies once the state has something new for it.
func (s *Service) answer(ctx context.Context, term leader.Term, r *wire.CopierRequest) (*wire.CopierReply, error) {
	node, err := routing.Authenticate(term.Snapshot(), r.Identity)
	if err != nil {
		return nil, err
	}
	hold, cancel := context.WithTimeout(ctx, longestHold)
	defer cancel()
	status, reply := &r.Status, &wire.CopierReply{}
	for reported := false; ; {
		watch := term.Snapshot().Watch()
		c := watch.CopierOf(r.Alloc)
		switch {
		case c == nil || c.Node != node.ID:
			return &wire.CopierReply{Phase: structs.CopierFailed}, nil
		case c.Ended():
			return &wire.CopierReply{Phase: c.Phase}, nil
		}
		s.noteProgress(c.Alloc, status.Progress)
		repository := watch.Repository(c.Order.RepositoryKey())
		if report := reportOf(r); !reported && report.IsNews(c, repository) {
			switch _, err := term.Commit(leader.ForRequest(ctx), report); {
			case err == nil:
				reported, reply.WaitsFor = true, ""
				continue
			case errs.ClassOf(err) != errs.Busy:
				return nil, err
			default:
				reply.WaitsFor = err.Error()
			}
		}
		reply.Phase, reply.Noted, reply.Move = c.Phase, status.RepositoryID != "", moveOrder(watch.Snapshot, c)
		if c.Run != "" && c.Run == status.Run && status.Heard < structs.CopierRunning {
			reply.Work, err = s.workOf(ctx, term, c, repository)
			return reply, err
		}
		if reply.Noted || reply.Move != status.Told || c.Phase > max(status.Heard, structs.CopierWaiting) || watch.Wait(hold) != nil {
			return reply, nil
		}
	}
}

// moveOrder names a partner only to the process that has been given the work.
func moveOrder(snap *state.Snapshot, c *structs.Copier) wire.MoveOrder {
	order := snap.MoveOrderOf(c)
	if c.Phase != structs.CopierRunning || order.Node == nil {
		return wire.MoveOrder{}
	}
	return wire.MoveOrder{Partner: order.Partner, Node: order.Node.ID, Peer: order.Node.Info.Peer, Round: order.Round, Last: order.Last, Bandwidth: order.Bandwidth}
}

func reportOf(r *wire.CopierRequest) *state.ReportCopier {
	status := r.Status
	if status.Failure != nil {
		status.Failure.Message = errs.Shorten(status.Failure.Message, errs.MaxMessage)
	}
	return &state.ReportCopier{
		Node: r.Identity.Node, Alloc: r.Alloc, Run: status.Run, Phase: status.Phase,
		RepositoryID: status.RepositoryID, Round: status.Round, Result: status.Result, Failure: status.Failure,
	}
}

func (s *Service) workOf(ctx context.Context, term leader.Term, c *structs.Copier, sealed *structs.Repository) (*wire.CopierWork, error) {
	if c.Order.Kind.Moves() {
		return &wire.CopierWork{Order: c.Order}, nil
	}
	snap := term.Snapshot()
	if lost := snap.NeedRepositorySecrets(sealed); lost != nil {
		_, err := term.Commit(ctx, &state.FailCopier{Copier: c.Order.Key, Failure: *errs.AsError(lost)})
		return nil, cmp.Or(err, lost)
	}
	repository, err := keyring.Open(s.keys, sealed)
	if err != nil {
		return nil, err
	}
	// A team is all whose turns one row has kept. A restored state, or a repository that was applied anew, has forgotten some.
	team := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d", snap.ClusterID(), snap.Epoch(), sealed.CreateIndex))
	return &wire.CopierWork{Order: c.Order, Repository: repository, Team: fmt.Sprintf("pannier-%x", team[:6]), Member: c.Alloc.Short()}, nil
}
