package volumeapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func classView(class *structs.VolumeClass) *api.VolumeClass {
	return &api.VolumeClass{
		VolumeClassSpec: convert.APIVolumeClass(class), Terminating: class.Terminating,
		Indexes: present.Indexes(class.CreateIndex, class.ModifyIndex),
	}
}

func listClasses(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[structs.VolumeClass, api.VolumeClass]{
		Rows: snap.Classes, ID: func(class *structs.VolumeClass) string { return class.Name }, View: classView,
	}.Page(c)
}

func getClass(c *rest.Call, snap *state.Snapshot) (any, error) {
	class := snap.Class(c.ID())
	if class == nil {
		return nil, rest.NotFound("volume class", c.ID())
	}
	return classView(class), nil
}

func applyClass(c *rest.Call) (any, error) {
	var given api.VolumeClassSpec
	if err := cmp.Or(c.Decode(&given), c.SameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	class, err := convert.VolumeClass(&given)
	if err != nil {
		return nil, err
	}
	if class.Settings.Secrets, err = present.SecretsFrom(c, structs.SecretOwner{Class: class.Name}, class.Settings.SecretsFrom, class.Settings.Secrets); err != nil {
		return nil, err
	}
	return replies{c}.outcome(c.Server.Volumes.PutClass(c.Context, *class))
}

func deleteClass(c *rest.Call) (any, error) {
	return replies{c}.outcome(c.Server.Volumes.DeleteClass(c.Context, c.ID()))
}
