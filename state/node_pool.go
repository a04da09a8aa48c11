package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var nodePools = &table[structs.NodePool]{
	id: nodePoolTable, name: "node-pools", since: 2,
	key: func(p *structs.NodePool) key { return keyOf(p.Name) },
	stamp: func(p, old *structs.NodePool, c *Changes) {
		if p.CreateIndex, p.ModifyIndex = c.Index, c.Index; old != nil {
			p.CreateIndex = old.CreateIndex
		}
	},
}

var builtInPools = map[string]string{workload.EveryPool: "Node pool with all nodes in the cluster.", workload.DefaultPool: "Default node pool."}

// NodePool returns one that is built in, is described, or has a node. It is nil for any other name.
func (s *Snapshot) NodePool(name string) *structs.NodePool {
	if pool := nodePools.get(s, keyOf(name)); pool != nil {
		return pool
	} else if builtInPools[name] == "" && nodes.first(s, "pool", keyOf(name)) == nil {
		return nil
	}
	return &structs.NodePool{Name: name, Description: builtInPools[name]}
}

// NodePools lists those by name.
func (s *Snapshot) NodePools(p Page) iter.Seq[*structs.NodePool] {
	names := slices.AppendSeq([]string{workload.EveryPool, workload.DefaultPool}, s.nextParts(nodes.source("pool", nil), span{}))
	names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(names, s.nextParts(nodePools.source(primary, nil), span{})))))
	if p.Reverse {
		slices.Reverse(names)
	}
	return func(yield func(*structs.NodePool) bool) {
		for _, name := range names {
			passed := p.FromID != "" && name != p.FromID && (name < p.FromID) != p.Reverse
			if name != "" && !passed && strings.HasPrefix(name, p.Prefix) && (p.Keep == nil || p.Keep(name)) && !yield(s.NodePool(name)) {
				return
			}
		}
	}
}

// PoolNodes lists a pool's nodes by ID.
func (s *Snapshot) PoolNodes(pool string, p Page) iter.Seq[*structs.Node] {
	if pool == workload.EveryPool {
		return s.Nodes(p)
	}
	return nodes.selectByID(s, p, anyOf{nodes.source("pool", keyOf(pool))})
}

// PoolJobs lists the jobs that name a pool, by namespace and ID.
func (s *Snapshot) PoolJobs(pool string, p Page) iter.Seq[*workload.Job] {
	return jobs.byName(s, "pool", keyOf(pool), p)
}

func checkNotBuiltIn(pool string) error {
	if builtInPools[pool] != "" {
		return errs.Errorf(errs.Invalid, "node pool %q is built in, and cannot be changed", pool)
	}
	return nil
}

// PutNodePool describes a pool, which has been validated.
type PutNodePool struct{ Pool structs.NodePool }

func (c *PutNodePool) apply(tx *txn) error {
	if err := checkNotBuiltIn(c.Pool.Name); err != nil {
		return err
	}
	nodePools.put(tx, &c.Pool)
	return nil
}

// DeleteNodePool removes a pool that has no nodes, and no job that is not stopped.
type DeleteNodePool struct{ Name string }

func (c *DeleteNodePool) apply(tx *txn) error {
	switch pool, err := tx.NodePool(c.Name), checkNotBuiltIn(c.Name); {
	case err != nil:
		return err
	case pool == nil:
		return errs.Errorf(errs.NotFound, "node pool not found: %.140q", c.Name)
	case nodes.first(&tx.Snapshot, "pool", keyOf(c.Name)) != nil:
		return errs.Errorf(errs.Conflict, "node pool %q has nodes", c.Name)
	case firstOf(filter(tx.PoolJobs(c.Name, Page{}), func(j *workload.Job) bool { return !j.Stop })) != nil:
		return errs.Errorf(errs.Conflict, "node pool %q has jobs that are not stopped", c.Name)
	default:
		nodePools.remove(tx, pool)
		return nil
	}
}
