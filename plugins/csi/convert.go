package csi

import (
	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/pannier-io/pannier/structs"
)

var accessModes = map[structs.AccessMode]spec.VolumeCapability_AccessMode_Mode{
	structs.SingleNodeReader:      spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY,
	structs.SingleNodeWriter:      spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER,
	structs.MultiNodeReader:       spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
	structs.MultiNodeSingleWriter: spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER,
	structs.MultiNodeMultiWriter:  spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER,
}

// capability builds CSI's form. precise is true if the service tells a node's
// one writer from many, and then prefers to be told.
func capability(c structs.Capability, options structs.MountOptions, precise bool) *spec.VolumeCapability {
	mode := accessModes[c.AccessMode]
	if precise && c.AccessMode == structs.SingleNodeWriter {
		mode = spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	}
	out := &spec.VolumeCapability{AccessMode: &spec.VolumeCapability_AccessMode{Mode: mode}}
	if c.AttachmentMode == structs.BlockDevice {
		out.AccessType = &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}
	} else {
		out.AccessType = &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{FsType: options.FSType, MountFlags: options.Flags}}
	}
	return out
}

func (c *Client) controllerCapabilities(options structs.MountOptions, all ...structs.Capability) []*spec.VolumeCapability {
	precise := c.can.Load().controller[spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER]
	return convertAll(all, func(one structs.Capability) *spec.VolumeCapability { return capability(one, options, precise) })
}

func capacityRange(least, most int64) *spec.CapacityRange {
	if least == 0 && most == 0 {
		return nil
	}
	return &spec.CapacityRange{RequiredBytes: least, LimitBytes: most}
}

func topologyRequirement(r structs.TopologyRequest) *spec.TopologyRequirement {
	if r.IsZero() {
		return nil
	}
	convert := func(t structs.Topology) *spec.Topology { return &spec.Topology{Segments: t} }
	return &spec.TopologyRequirement{Requisite: convertAll(r.Required, convert), Preferred: convertAll(r.Preferred, convert)}
}

func contentSource(source structs.ContentSource) *spec.VolumeContentSource {
	switch {
	case source.SnapshotID != "":
		return &spec.VolumeContentSource{Type: &spec.VolumeContentSource_Snapshot{
			Snapshot: &spec.VolumeContentSource_SnapshotSource{SnapshotId: source.SnapshotID},
		}}
	case source.VolumeID != "":
		return &spec.VolumeContentSource{Type: &spec.VolumeContentSource_Volume{
			Volume: &spec.VolumeContentSource_VolumeSource{VolumeId: source.VolumeID},
		}}
	}
	return nil
}

func providerVolume(v *spec.Volume) structs.ProviderVolume {
	return structs.ProviderVolume{
		ExternalID: v.GetVolumeId(),
		Capacity:   max(v.GetCapacityBytes(), 0),
		Context:    v.GetVolumeContext(),
		Topologies: convertAll(v.GetAccessibleTopology(), func(t *spec.Topology) structs.Topology { return t.GetSegments() }),
		Source: structs.ContentSource{
			SnapshotID: v.GetContentSource().GetSnapshot().GetSnapshotId(),
			VolumeID:   v.GetContentSource().GetVolume().GetVolumeId(),
		},
	}
}

func providerSnapshot(s *spec.Snapshot) structs.ProviderSnapshot {
	snapshot := structs.ProviderSnapshot{
		ExternalID: s.GetSnapshotId(), ExternalVolumeID: s.GetSourceVolumeId(),
		Size: max(s.GetSizeBytes(), 0), Ready: s.GetReadyToUse(),
	}
	if s.GetCreationTime().IsValid() {
		snapshot.CreatedAt = s.GetCreationTime().AsTime()
	}
	return snapshot
}

func convertAll[From, To any](all []From, convert func(From) To) []To {
	var out []To
	for _, one := range all {
		out = append(out, convert(one))
	}
	return out
}
