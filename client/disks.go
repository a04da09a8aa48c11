package client

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/stickydisk"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// diskNode is a stickydisk.Node.
type diskNode struct{ *Client }

func (n diskNode) WithEnded(ctx context.Context, heir structs.AllocID, ids []structs.AllocID, use func([]allocdir.Dir) error) error {
	// An allocation of which the node has no record may be running all the same.
	if err := n.allocs.host.Orphans.AwaitGone(ctx); err != nil {
		return err
	}
	var dirs []allocdir.Dir
	for _, id := range n.withHeirs(ids, heir) {
		if !filepath.IsLocal(string(id)) || filepath.Base(string(id)) != string(id) {
			return errs.Errorf(errs.Invalid, "%.140q is not an allocation's ID", id)
		}
		if known := n.allocs.find(id); known != nil {
			if watch.Until(ctx, known.returned, watch.Never); ctx.Err() != nil || known.EndedAt().IsZero() {
				return errs.Errorf(errs.Unavailable, "allocation %s has yet to stop", id.Short())
			}
			known.folder.RLock()
			defer known.folder.RUnlock()
		}
		dirs = append(dirs, n.folderOf(id))
	}
	return use(dirs)
}

func (c *Client) folderOf(id structs.AllocID) allocdir.Dir {
	return allocdir.Dir(filepath.Join(c.allocDir, string(id)))
}

// withHeirs adds the allocations of the same job that the disks have moved to, step by step, up to but without the one to stop at.
func (c *Client) withHeirs(ids []structs.AllocID, stopAt structs.AllocID) []structs.AllocID {
	ids = slices.Clone(ids)
	for i := 0; i < len(ids); i++ {
		from := c.allocs.find(ids[i])
		if from == nil {
			continue
		}
		id := stickydisk.MovedTo(c.folderOf(ids[i]))
		if to := c.allocs.find(id); to != nil && id != stopAt && to.Alloc().JobKey() == from.Alloc().JobKey() && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (n diskNode) Fetch(ctx context.Context, id structs.AllocID, emit func(*wire.DiskFrame) error) error {
	if err := n.awaitRegistered(ctx); err != nil {
		return err
	}
	return wire.FetchDisk.Call(ctx, n.link, &wire.DiskRequest{Identity: n.identity, Alloc: id}, emit)
}

func (n diskNode) Take(ctx context.Context, id structs.AllocID) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := wire.TakeDisk.Call(ctx, n.link, &wire.DiskRequest{Identity: n.identity, Alloc: id})
	return err
}

func (c *Client) sendDisk(ctx context.Context, request *wire.SendDiskRequest, emit func(*wire.DiskFrame) error) error {
	return stickydisk.Send(ctx, diskNode{c}, request, emit)
}

func (c *Client) collect(ctx context.Context) { c.allocs.collect(ctx, c.spareDisks) }

// spareDisks leaves out the allocations whose data a replacement is yet to get. With no word from the servers, it goes by their own groups.
func (c *Client) spareDisks(ctx context.Context, ended []*allocation) []*allocation {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	kept, err := wire.KeptFolders.Call(ctx, c.link, &c.identity)
	if err != nil {
		return slices.DeleteFunc(ended, func(a *allocation) bool { return a.Alloc().Group().KeepsDisk() })
	}
	// After a restore the servers may take an allocation to be running whose disk has long moved on.
	wanted := c.withHeirs(append(c.allocs.besides(ended), kept.Allocs...), "")
	return slices.DeleteFunc(ended, func(a *allocation) bool { return slices.Contains(wanted, a.Alloc().ID) })
}
