package client

import (
	"cmp"
	"context"
	"maps"

	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// metaTable has one row.
const (
	metaTable store.Table[dynamicMeta] = "meta"

	metaKey = "meta"
)

// dynamicMeta is what `node meta apply` has made of the file's.
type dynamicMeta struct {
	Set map[string]string
	// Unset holds only keys that the file had.
	Unset map[string]bool
}

// recallMeta takes a row that cannot be read for none.
func recallMeta(file *store.Store) *dynamicMeta {
	rows, _ := metaTable.All(file)
	return cmp.Or(rows[metaKey], &dynamicMeta{})
}

func (m *dynamicMeta) over(static map[string]string) map[string]string {
	if len(m.Set)+len(m.Unset) == 0 {
		return static
	}
	meta := map[string]string{}
	maps.Copy(meta, static)
	maps.DeleteFunc(meta, func(key, _ string) bool { return m.Unset[key] })
	maps.Copy(meta, m.Set)
	return meta
}

func (m *dynamicMeta) with(changes map[string]*string, static map[string]string) *dynamicMeta {
	next := &dynamicMeta{map[string]string{}, map[string]bool{}}
	maps.Copy(next.Set, m.Set)
	maps.Copy(next.Unset, m.Unset)
	for key, value := range changes {
		delete(next.Set, key)
		delete(next.Unset, key)
		if _, inFile := static[key]; value != nil {
			next.Set[key] = *value
		} else if inFile {
			next.Unset[key] = true
		}
	}
	return next
}

func (c *Client) changeMeta(_ context.Context, request *wire.MetaRequest) (*wire.Meta, error) {
	d := c.node
	d.mu.Lock()
	defer d.mu.Unlock()
	static := d.fixed.Info.Meta
	next := d.meta.with(request.Meta, static)
	reply := &wire.Meta{Meta: next.over(static), Static: static, Dynamic: map[string]*string{}}
	for key := range next.Unset {
		reply.Dynamic[key] = nil
	}
	for key, value := range next.Set {
		reply.Dynamic[key] = &value
	}
	if len(request.Meta) == 0 {
		return reply, nil
	}
	if err := structs.ValidateMap("meta", reply.Meta); err != nil {
		return nil, err
	}
	metaTable.Put(c.folder.store, metaKey, next)
	node := *d.get()
	d.meta, node.Info.Meta = next, reply.Meta
	d.current.Store(&node)
	c.changed.Notify()
	return reply, c.folder.store.Sync()
}
