//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/structs"
)

const (
	kindParameter     = structs.BuiltInKindKey
	defaultImageBytes = 1 << 30
	sectorBytes       = 512
)

type accessMode = csi.VolumeCapability_AccessMode_Mode

func multiNode(mode accessMode) bool {
	return mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY ||
		mode == csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER ||
		mode == csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
}

func readerOnly(mode accessMode) bool {
	return mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY ||
		mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
}

func isBlock(c *csi.VolumeCapability) bool     { return c.GetBlock() != nil }
func isMount(c *csi.VolumeCapability) bool     { return c.GetMount() != nil }
func isMultiNode(c *csi.VolumeCapability) bool { return multiNode(c.GetAccessMode().GetMode()) }

func checkWellFormed(capabilities ...*csi.VolumeCapability) error {
	if len(capabilities) == 0 {
		return missing("a capability")
	}
	for _, c := range capabilities {
		if c.GetAccessType() == nil || c.GetAccessMode().GetMode() == csi.VolumeCapability_AccessMode_UNKNOWN {
			return missing("a capability with an access type and mode")
		}
	}
	return nil
}

// supports says why the data cannot be used in one of these ways.
func (c contents) supports(capabilities ...*csi.VolumeCapability) error {
	for _, wanted := range capabilities {
		fsType := filesystem(wanted.GetMount().GetFsType())
		switch {
		case c.Kind == KindDirectory && isBlock(wanted):
			return errors.New("a directory cannot be used as a block device")
		case c.Kind == KindDirectory:
		case isMultiNode(wanted):
			return errors.New("an image cannot be used by several nodes at once")
		case isMount(wanted) && c.Filesystem == "":
			return errors.New("the image was created as a block device and has no file system")
		case fsType != "" && fsType != c.Filesystem:
			return fmt.Errorf("the image holds %s, not %s", c.Filesystem, fsType)
		}
	}
	return nil
}

// admits says why the volume cannot be attached to a node in this way.
func (v *volume) admits(node string, wanted attachment) error {
	for _, other := range v.attachedNodes() {
		held := v.Attachments[other]
		switch {
		case other == node && held != wanted:
			return status.Errorf(codes.AlreadyExists, "volume %s is attached to %s in another mode", v.ID, node)
		case other == node:
		case !multiNode(held.Mode) || !multiNode(wanted.Mode):
			return refuse("volume %s is attached to node %s", v.ID, other)
		}
	}
	return nil
}

// A host is what the machine offers to a new volume.
type host struct {
	loopDevices bool
	// filesystems can be made here; the best comes first.
	filesystems []filesystem
}

// planContents decides what an empty volume is made of.
func planContents(req *csi.CreateVolumeRequest, kind Kind, h host) (contents, error) {
	capabilities, sizes := req.GetVolumeCapabilities(), req.GetCapacityRange()
	if kind == KindAuto {
		kind = KindDirectory
		sized := sizes.GetRequiredBytes() > 0 || sizes.GetLimitBytes() > 0
		canLimit := h.loopDevices && len(h.filesystems) > 0 && !slices.ContainsFunc(capabilities, isMultiNode)
		if slices.ContainsFunc(capabilities, isBlock) || sized && canLimit {
			kind = KindImage
		}
	}
	if kind == KindDirectory {
		return contents{Kind: kind, Bytes: sizes.GetRequiredBytes()}, nil
	}
	if !h.loopDevices {
		return contents{}, invalid("an image needs loop devices, and this plugin cannot open %s", loopControl)
	}

	planned := contents{Kind: kind}
	floor := int64(sectorBytes)
	if sizes.GetRequiredBytes() == 0 {
		floor = min(defaultImageBytes, cmp.Or(sizes.GetLimitBytes(), defaultImageBytes))
	}
	var err error
	if i := slices.IndexFunc(capabilities, isMount); i >= 0 {
		planned.Filesystem, err = h.pickFilesystem(capabilities[i].GetMount().GetFsType(), max(floor, sizes.GetRequiredBytes()))
		if err != nil {
			return planned, err
		}
		floor = max(floor, planned.Filesystem.smallest())
	}
	planned.Bytes, err = pickSize(sizes, floor)
	if planned.Filesystem != "" {
		planned.FilesystemBytes, planned.Fresh = planned.Bytes, true
	}
	return planned, err
}

func (h host) pickFilesystem(asked string, bytes int64) (filesystem, error) {
	for _, candidate := range h.filesystems {
		if string(candidate) == asked || asked == "" && candidate.smallest() <= bytes {
			return candidate, nil
		}
	}
	if asked == "" && len(h.filesystems) > 0 {
		return h.filesystems[len(h.filesystems)-1], nil
	}
	return "", invalid("cannot make file system %q: ext4 needs mkfs.ext4, xfs needs mkfs.xfs, and no other is supported", cmp.Or(asked, string(ext4)))
}

func checkSizes(sizes *csi.CapacityRange) error {
	required, limit := sizes.GetRequiredBytes(), sizes.GetLimitBytes()
	if required < 0 || limit < 0 || limit > 0 && limit < required {
		return invalid("%d to %d bytes is not a range of sizes", required, limit)
	}
	return nil
}

// pickSize returns the least size in the range that is no less than floor, in
// whole sectors where the range has room for that.
func pickSize(sizes *csi.CapacityRange, floor int64) (int64, error) {
	size, limit := max(sizes.GetRequiredBytes(), floor), sizes.GetLimitBytes()
	if limit > 0 && size > limit {
		return 0, status.Errorf(codes.OutOfRange, "the volume needs at least %d bytes, over the limit of %d", size, limit)
	}
	if whole := (size + sectorBytes - 1) &^ (sectorBytes - 1); size > floor && whole > size && (limit == 0 || whole <= limit) {
		return whole, nil
	}
	return size, nil
}

// pickTopology returns the first wanted place that has a node.
func pickTopology(wanted *csi.TopologyRequirement, own map[string]string, nodes []*node) (map[string]string, error) {
	places := slices.Concat(wanted.GetPreferred(), wanted.GetRequisite())
	for _, place := range places {
		if slices.ContainsFunc(nodes, func(n *node) bool { return n.reaches(place.GetSegments()) }) {
			return place.GetSegments(), nil
		}
	}
	if len(wanted.GetRequisite()) > 0 {
		return nil, status.Error(codes.ResourceExhausted, "no node of this plugin is in a required topology")
	}
	return own, nil
}
