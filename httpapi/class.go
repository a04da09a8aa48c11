package httpapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func classView(class *structs.VolumeClass) *api.VolumeClass {
	return &api.VolumeClass{
		VolumeClassSpec: convert.APIVolumeClass(class), Terminating: class.Terminating,
		Indexes: indexes(class.CreateIndex, class.ModifyIndex),
	}
}

func listClasses(c *call, snap *state.Snapshot) (any, error) {
	return listing[structs.VolumeClass, api.VolumeClass]{
		rows: snap.Classes, id: func(class *structs.VolumeClass) string { return class.Name }, view: classView,
	}.page(c)
}

func getClass(c *call, snap *state.Snapshot) (any, error) {
	class := snap.Class(c.id())
	if class == nil {
		return nil, notFound("volume class", c.id())
	}
	return classView(class), nil
}

func applyClass(c *call) (any, error) {
	var given api.VolumeClassSpec
	if err := cmp.Or(c.decode(&given), c.sameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	class, err := convert.VolumeClass(&given)
	if err != nil {
		return nil, err
	}
	return c.outcome(c.server.Volumes.PutClass(c.ctx, *class))
}

func deleteClass(c *call) (any, error) { return c.outcome(c.server.Volumes.DeleteClass(c.ctx, c.id())) }
