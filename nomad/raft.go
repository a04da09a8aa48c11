package nomad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
)

const (
	// raftTimeout bounds one exchange with a peer, and the wait for room in Raft's queue.
	raftTimeout      = 5 * time.Second
	raftConnsPerPeer = 3
	// snapshotInterval is how often the log's length is checked. The log grows unchecked in between.
	snapshotInterval = 10 * time.Second
)

func (s *Server) startRaft(conns *rpc.Inbox) (err error) {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = s.store.ID, newQuietLogger(s.ctx, s.logger.Named("raft"))
	timeout := s.config.ElectionTimeout
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout, timeout, timeout
	config.BatchApplyCh, config.MaxAppendEntries = true, 256
	config.SnapshotInterval, config.SnapshotThreshold = snapshotInterval, minSnapshotEntries
	config.ShutdownOnRemove, config.NoLegacyTelemetry = false, true
	// Raft would fall back on an older snapshot, and not say why the newest failed.
	config.NoSnapshotRestoreOnStart = true

	transport := s.Members.Transport(conns, raft.NetworkTransportConfig{MaxPool: raftConnsPerPeer, Timeout: raftTimeout, Logger: config.Logger})
	defer func() {
		if err != nil {
			_ = transport.Close()
		}
	}()
	if err := s.fsm.load(s.store); err != nil {
		return fmt.Errorf("read %s: %w", s.config.DataDir, err)
	}
	if err := s.Members.RefuseCopiedFolder(); err != nil {
		return err
	}
	if err := s.recoverPeers(config, transport); err != nil {
		return err
	}
	if err := s.store.SetAddress(s.address); err != nil {
		s.logger.Warn("cannot record this server's address in its folder", "error", err)
	}
	s.progress.BatchingFSM = s.fsm
	if s.raft, err = raft.NewRaft(config, &s.progress, s.store.Log, s.store.Stable, s.store.Snapshots, transport); err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	return nil
}

// recoverPeers replaces the Raft configuration with that in peers.json, if an operator has left one.
func (s *Server) recoverPeers(config *raft.Config, transport raft.Transport) error {
	path := filepath.Join(s.config.DataDir, "raft", "peers.json")
	if _, err := os.Stat(path); s.config.DataDir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	peers, err := raft.ReadConfigJSON(path)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if !slices.ContainsFunc(peers.Servers, func(p raft.Server) bool { return p.ID == s.store.ID }) {
		return fmt.Errorf("%s does not list this server, whose ID is %s", path, s.store.ID)
	}
	scratch := newFSM(s.fsm.key, s.fail)
	if err := raft.RecoverCluster(config, scratch, s.store.Log, s.store.Stable, s.store.Snapshots, transport, peers); err != nil {
		return fmt.Errorf("recover from %s: %w", path, err)
	}
	s.logger.Warn("replaced the list of servers, as peers.json asks", "servers", len(peers.Servers))
	return errors.Join(os.Remove(path), s.fsm.load(s.store))
}

// hostPort is a TCP address whose host may be a name.
type hostPort string

func (hostPort) Network() string  { return "tcp" }
func (a hostPort) String() string { return string(a) }
