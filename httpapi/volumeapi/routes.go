// Package volumeapi serves volumes, their classes and snapshots, and plugins.
package volumeapi

import (
	"slices"

	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

var (
	changeVolume = rest.Named(acl.WriteVolume).And(acl.Plugin, acl.Read)
	askProvider  = rest.Listed(rest.ListVolumes...).And(acl.Plugin, acl.Read)
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/volumes", rest.Listed(slices.Concat(rest.ListVolumes, readHost)...), rest.Reading(listVolumeStubs)),
	rest.At("GET /v1/volume/csi/{id}", rest.Named(rest.ReadVolume...), rest.Reading(getVolume)),
	rest.At("GET /v1/volume/csi/{id}/explain", rest.Named(rest.ReadVolume...), rest.Reading(explainVolume)),
	rest.At("PUT /v1/volume/csi/{id}", rest.Own(acl.WriteVolume).And(acl.Plugin, acl.Read), registerVolume).Committing(),
	rest.At("PUT /v1/volume/csi/{id}/create", rest.Own(acl.WriteVolume).And(acl.Plugin, acl.Read), createVolume).Committing(),
	rest.At("PUT /v1/volume/csi/{id}/modify", changeVolume, modifyVolume),
	rest.At("PUT /v1/volume/csi/{id}/expand", changeVolume, expandVolume),
	rest.At("DELETE /v1/volume/csi/{id}", rest.Named(acl.WriteVolume), deregisterVolume),
	rest.At("DELETE /v1/volume/csi/{id}/delete", changeVolume, deleteVolume),
	rest.At("PUT /v1/volume/csi/{id}/delete-when-unused", changeVolume, markVolume),
	rest.At("DELETE /v1/volume/csi/{id}/delete-when-unused", changeVolume, unmarkVolume),
	rest.At("PUT /v1/volume/csi/{id}/confirm", changeVolume, confirmVolume),
	rest.At("DELETE /v1/volume/csi/{id}/detach", rest.Named(acl.MountVolume).And(acl.Plugin, acl.Read), detachVolume),
	rest.At("GET /v1/volume/host/{id}", rest.Named(readHost...), rest.Reading(getHostVolume)),
	rest.At("PUT /v1/volume/host/create", rest.Own(createHost...), createHostVolume),
	rest.At("DELETE /v1/volume/host/{id}", rest.Named(deleteHost...), deleteHostVolume),
	rest.At("DELETE /v1/volume/host/{id}/delete", rest.Named(deleteHost...), deleteHostVolume),
	rest.At("PUT /v1/volume/host/register", rest.Named(acl.RegisterHostVolume, acl.WriteHostVolume), registerHostVolume),
	rest.At("GET /v1/volumes/claims", rest.Listed(readHost...), rest.Reading(listHostClaims)),
	rest.At("DELETE /v1/volumes/claim/{id}", rest.Named(acl.WriteHostVolume), deleteHostClaim),
	rest.At("GET /v1/volumes/external", askProvider, listExternalVolumes),
	rest.At("GET /v1/volumes/snapshot", askProvider, listSnapshots),
	rest.At("PUT /v1/volumes/snapshot", changeVolume, createSnapshot),
	rest.At("DELETE /v1/volumes/snapshot", changeVolume, deleteSnapshot),
	rest.At("GET /v1/volume-classes", rest.Scope(acl.Plugin, acl.Read), rest.Reading(listClasses)),
	rest.At("GET /v1/volume-class/{id}", rest.Scope(acl.Plugin, acl.Read), rest.Reading(getClass)),
	rest.At("PUT /v1/volume-class/{id}", rest.Scope(acl.Operator, acl.Write), applyClass),
	rest.At("DELETE /v1/volume-class/{id}", rest.Scope(acl.Operator, acl.Write), deleteClass),
	rest.At("GET /v1/plugins", rest.Scope(acl.Plugin, acl.List), rest.Reading(listPlugins)),
	rest.At("GET /v1/plugin/csi/{id}", rest.Scope(acl.Plugin, acl.Read), rest.Reading(getPlugin)),
}
