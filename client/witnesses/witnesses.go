// Package witnesses is a node's part among witnesses: it has its own renew its leases, and
// is one for other nodes. The rules are in structs/witness; here are the calls and the file.
package witnesses

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
)

// savedTable has one row.
const (
	savedTable store.Table[saved] = "witnesses"

	savedKey = "node"
)

// saved lets an agent that is restarted go on without a server.
type saved struct {
	// Key is the node's own, which is new after a reboot and on a copy of the machine. The rest counts only with it.
	Key     string
	Holder  witness.Holder
	Witness witness.Record
}

// Config is what the service needs of the client.
type Config struct {
	Store  *store.Store
	Key    *tlsutil.NodeKey
	Logger hclog.Logger
	// Interval is the time between two requests for a grant.
	Interval func() time.Duration
	// Renewed hears of each moment from which the witnesses let leases run.
	Renewed func(drivers.BootTime)
	// InTouch reports whether a leader answers. If none does, a witness that fails is not to blame.
	InTouch func() bool
	// Report commits the node's word. restored is true if that lets leases fence again, after the restore of a backup.
	Report func(ctx context.Context, report witness.Report, restored bool) error
}

// Service is safe for concurrent use.
type Service struct {
	config Config
	// asks hurries the next requests for grants.
	asks watch.Monitor

	// monitor wakes its waiters at new orders, and when a witness has been tried.
	monitor watch.Monitor
	holder  witness.Holder
	witness *witness.Witness
}

func now() time.Duration { return time.Duration(drivers.Now()) }

// New returns a service that calls nobody until it runs.
func New(config Config) *Service {
	// With no row, the node has no part until a leader gives it one.
	rows, _ := savedTable.All(config.Store)
	row := rows[savedKey]
	if row == nil || row.Key != config.Key.Public() {
		row = &saved{}
	}
	return &Service{config: config, holder: row.Holder, witness: witness.Start(row.Witness, now())}
}

// Follow takes a leader's orders. They reach the disk no later than whatever the node stores next.
func (s *Service) Follow(orders *witness.Orders) {
	s.monitor.Change(func() {
		hadPart := s.hasPartLocked()
		s.holder.Follow(orders)
		if s.witness.Follow(orders); hadPart || s.hasPartLocked() {
			s.saveLocked()
		}
	})
}

func (s *Service) hasPartLocked() bool {
	return len(s.holder.Witnesses.Members())+len(s.witness.Duties) > 0
}

func (s *Service) saveLocked() {
	savedTable.Put(s.config.Store, savedKey, &saved{s.config.Key.Public(), s.holder, s.witness.Record})
}

// Hurry is for when the interval has become shorter.
func (s *Service) Hurry() { s.asks.Change(func() {}) }

// Admit returns the holder or witness that has the key, or "".
func (s *Service) Admit(key string) structs.NodeID {
	s.monitor.Lock()
	defer s.monitor.Unlock()
	for _, duty := range s.witness.Duties {
		if duty.Peer.Key == key {
			return duty.Holder
		}
	}
	for id, peer := range s.holder.Peers {
		if peer.Key == key {
			return id
		}
	}
	return ""
}
