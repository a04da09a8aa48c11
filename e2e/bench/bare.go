//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/e2e/cluster"
)

const (
	bareTime      = 2 * time.Second
	bareEntrySize = 256
)

// bareCommitRate measures three Raft servers on the same disk whose state machine does nothing.
func bareCommitRate(ctx context.Context, parent string, writers int) (rate float64, err error) {
	dir, err := os.MkdirTemp(parent, "bare")
	if err != nil {
		return 0, err
	}
	var servers []*bareServer
	var members raft.Configuration
	defer func() {
		for _, s := range servers {
			err = errors.Join(err, s.Shutdown().Error(), s.log.Close())
		}
	}()
	for i := range 3 {
		s, err := startBare(filepath.Join(dir, fmt.Sprint(i)))
		if err != nil {
			return 0, err
		}
		servers, members.Servers = append(servers, s), append(members.Servers, s.member)
	}
	if err := servers[0].BootstrapCluster(members).Error(); err != nil {
		return 0, err
	}
	leader := servers[0]
	if err := cluster.Await(ctx, "the bare Raft's leader", func() error { return leader.Barrier(time.Second).Error() }); err != nil {
		return 0, err
	}

	var commits atomic.Int64
	var g errgroup.Group
	began := time.Now()
	for range writers {
		g.Go(func() error {
			for entry := make([]byte, bareEntrySize); time.Since(began) < bareTime; commits.Add(1) {
				if err := leader.Apply(entry, time.Second).Error(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = g.Wait()
	return float64(commits.Load()) / time.Since(began).Seconds(), err
}

type bareServer struct {
	*raft.Raft
	log    *wal.WAL
	member raft.Server
}

func startBare(dir string) (*bareServer, error) {
	quiet := hclog.NewNullLogger()
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	transport, err := raft.NewTCPTransportWithLogger("127.0.0.1:0", nil, 3, time.Second, quiet)
	if err != nil {
		return nil, err
	}
	log, err := wal.Open(dir, wal.WithLogger(quiet))
	if err != nil {
		return nil, errors.Join(err, transport.Close())
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(filepath.Base(dir)), quiet
	config.BatchApplyCh, config.MaxAppendEntries = true, 256 // as the servers have them
	r, err := raft.NewRaft(config, idleMachine{}, log, log, raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		return nil, errors.Join(err, transport.Close(), log.Close())
	}
	return &bareServer{r, log, raft.Server{ID: config.LocalID, Address: transport.LocalAddr()}}, nil
}

// idleMachine is never asked for a snapshot: the measurement is over first.
type idleMachine struct{}

func (idleMachine) Apply(*raft.Log) any                 { return nil }
func (idleMachine) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (idleMachine) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }
