package witnesses

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
)

const (
	firstRetry = 25 * time.Millisecond
	// minGrantTimeout keeps a very short lease from ending every connection before it can answer.
	minGrantTimeout = 500 * time.Millisecond
	// A witness calls back every checkInterval, and is given up once that has failed for unreachedAfter.
	checkInterval  = time.Minute
	checkTimeout   = 5 * time.Second
	unreachedAfter = 15 * time.Second
	// reportDelay lets the new witnesses that answer at once be reported together.
	reportDelay = 200 * time.Millisecond
)

// Run keeps in touch with the node's witnesses until the context ends.
func (s *Service) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.report(ctx) })
	type member struct {
		id   structs.NodeID
		peer structs.Peer
	}
	running := map[member]context.CancelFunc{}
	for ctx.Err() == nil {
		s.monitor.Lock()
		peers, changed := s.holder.Peers, s.monitor.ChangedLocked()
		s.monitor.Unlock()
		maps.DeleteFunc(running, func(m member, stop context.CancelFunc) bool {
			if peers[m.id] != m.peer {
				stop()
			}
			return peers[m.id] != m.peer
		})
		for id, peer := range peers {
			if m := (member{id, peer}); running[m] == nil && peer.Address != "" {
				var wanted context.Context
				wanted, running[m] = context.WithCancel(ctx)
				loops.Go(func() { s.askForGrants(wanted, id, peer) })
				loops.Go(func() { s.check(wanted, id, peer) })
			}
		}
		watch.Until(ctx, changed, watch.Never)
	}
}

// askForGrants has a loop for each witness, so that a silent one delays no other.
func (s *Service) askForGrants(ctx context.Context, id structs.NodeID, peer structs.Peer) {
	line := &line{service: s, peer: peer}
	defer line.hangUp()
	for retry := firstRetry; ctx.Err() == nil; {
		s.asks.Lock()
		hurried := s.asks.ChangedLocked()
		s.asks.Unlock()
		began, sent, interval := time.Now(), now(), s.config.Interval()
		if line.call(ctx, wire.Grant, max(interval, minGrantTimeout)) != nil {
			watch.Until(ctx, hurried, began.Add(retry))
			retry = min(2*retry, interval)
			continue
		}
		s.monitor.Lock()
		s.holder.Granted(id, sent)
		// Under the lock, so that no renewal by former voters comes after the report that gives them up.
		s.config.Renewed(drivers.BootTime(s.holder.Renewed()))
		s.monitor.Unlock()
		retry = firstRetry
		watch.Until(ctx, hurried, began.Add(interval))
	}
}

// check finds out whether each of the two can open a connection to the other. One that is open may outlive a new firewall.
func (s *Service) check(ctx context.Context, id structs.NodeID, peer structs.Peer) {
	worked, complained := time.Now(), false
	for retry := firstRetry; ctx.Err() == nil; {
		line := &line{service: s, peer: peer}
		err := line.call(ctx, wire.CallBack, checkTimeout)
		line.hangUp()
		pause := retry
		retry = min(2*retry, checkTimeout)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			s.monitor.Change(func() { s.holder.Tried(id, true) })
			worked, complained, pause, retry = time.Now().Add(checkInterval), false, checkInterval, firstRetry
		case !s.config.InTouch():
			worked = time.Now()
		case time.Since(worked) >= unreachedAfter:
			if !complained {
				s.config.Logger.Warn("a witness cannot be used; is the peer port of both nodes open?", "witness", id.Short(), "address", peer.Address, "error", err)
			}
			s.monitor.Change(func() { s.holder.Tried(id, false) })
			complained, pause = true, unreachedAfter
		}
		watch.Sleep(ctx, pause)
	}
}

// report tells the leader what it does not know yet, once the orders that it rests on are on disk.
func (s *Service) report(ctx context.Context) {
	var committed *witness.Report
	var stamp witness.Stamp
	for retry := firstRetry; ; {
		var owed *witness.Report
		var restored bool
		due := func() bool {
			owed, restored = s.holder.Report(), s.holder.Witnesses.Unknown
			return owed != nil && (stamp != s.holder.Stamp || !reflect.DeepEqual(owed, committed))
		}
		if s.monitor.Await(ctx, due) != nil {
			return
		}
		soon, cancel := context.WithTimeout(ctx, reportDelay)
		_ = s.monitor.Await(soon, func() bool { return !s.holder.Trying() || s.holder.Witnesses.Joint })
		cancel()
		s.monitor.Lock()
		still, basis := due(), s.holder.Stamp
		s.monitor.Unlock()
		if !still {
			continue
		}
		err := s.config.Store.Sync()
		if err == nil {
			err = s.config.Report(ctx, *owed, restored)
		}
		if err == nil {
			committed, stamp, retry = owed, basis, firstRetry
			continue
		}
		s.config.Logger.Debug("cannot report on the witnesses", "error", err)
		watch.Sleep(ctx, retry)
		retry = min(2*retry, time.Second)
	}
}

// line is a connection to a witness that is dialled when it is needed. It is for one goroutine.
type line struct {
	service *Service
	peer    structs.Peer
	session *rpc.Session
}

func (l *line) call(ctx context.Context, method rpc.Method[wire.Empty, wire.Empty], timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if l.session == nil {
		if l.session, err = rpc.DialPeer(ctx, l.service.config.Key, l.peer); err != nil {
			return err
		}
	}
	if _, err = method.Call(ctx, l.session, &wire.Empty{}); err != nil && errs.ClassOf(err) != errs.Denied {
		l.hangUp()
	}
	return err
}

func (l *line) hangUp() {
	if l.session != nil {
		l.session.Close()
		l.session = nil
	}
}
