package membership

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// greetRegularly greets in rounds until the server stops. No round waits for a silent server.
func (s *Service) greetRegularly() {
	g := &greeter{service: s, busy: map[string]bool{}, again: map[string]bool{}, lastErrors: map[string]string{}}
	defer g.calls.Wait()
	var lastJoin time.Time
	foundFrom := time.Now().Add(s.foundingDelay())
	for {
		changed := s.members.changed.Next()
		early := time.Until(foundFrom)
		if early <= 0 {
			s.foundIfAgreed()
		}
		s.settleCluster()
		addresses := s.knownAddresses()
		s.links.KeepOnly(slices.Concat(addresses, s.config.Join, []string{s.leaderAddress()}))
		pause := s.GreetInterval()
		if s.leaderAddress() == "" {
			pause /= 4
		}
		if early > 0 {
			pause = min(pause, early)
		}
		if s.leaderAddress() == "" || time.Since(lastJoin) >= s.config.JoinInterval {
			addresses, lastJoin = append(addresses, s.config.Join...), time.Now()
		}
		for _, address := range addresses {
			g.start(address)
		}
		s.members.forgetNonPeers(s.peers())
		select {
		case <-changed:
		case <-time.After(pause):
		case <-s.ctx.Done():
			return
		}
	}
}

// knownAddresses returns those of the peers, of live members, of the servers that they see, and of those awaited.
func (s *Service) knownAddresses() []string {
	addresses := s.greeting().Awaits
	for _, peer := range s.peers() {
		addresses = append(addresses, s.members.addressOf(peer))
	}
	for _, m := range s.members.alive() {
		addresses = slices.AppendSeq(append(addresses, m.Address), maps.Values(m.Sees))
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// greeter makes one call at a time to each address, and logs each error once.
type greeter struct {
	service *Service
	calls   sync.WaitGroup

	mu sync.Mutex
	// again holds the busy addresses that a later round, which may have news, had to pass over.
	busy, again map[string]bool
	lastErrors  map[string]string
}

func (g *greeter) start(address string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.busy[address]:
		g.again[address] = true
	case address != g.service.address:
		g.busy[address] = true
		g.calls.Go(func() {
			for g.finish(address, g.service.Greet(address)) {
			}
		})
	}
}

// finish reports whether the address is to be greeted again at once.
func (g *greeter) finish(address string, err error) (again bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if again = g.again[address] && err == nil; !again {
		delete(g.busy, address)
	}
	delete(g.again, address)
	switch {
	case err == nil:
		delete(g.lastErrors, address)
	case g.lastErrors[address] != err.Error() && g.service.ctx.Err() == nil:
		g.lastErrors[address] = err.Error()
		g.service.logger.Warn("cannot join a server; will keep trying", "address", address, "error", err)
	}
	return again
}

// Greet introduces this server to the one at the address, once.
func (s *Service) Greet(address string) error {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	link, own := s.links.To(address), s.greeting()
	reply, err := wire.Greet.Call(ctx, link, own)
	if err != nil {
		if ctx.Err() != nil {
			link.Move()
		}
		return err
	}
	err = s.record(reply, address)
	if errs.ClassOf(err) == errs.Denied && len(own.Peers) == 0 && len(reply.Peers) > 0 {
		s.server.Fail(errs.Errorf(errs.Denied, "cannot join the server at %s: %v", address, err))
	}
	if err == nil && reply.Refusal != "" {
		return errs.Errorf(errs.Conflict, "it refuses this server, saying: %s", reply.Refusal)
	}
	return err
}
