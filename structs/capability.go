package structs

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

// AccessMode says who may use a volume at one time.
type AccessMode string

// The access modes. Each single-node mode admits one claim.
const (
	SingleNodeReader      AccessMode = "single-node-reader-only"
	SingleNodeWriter      AccessMode = "single-node-writer"
	MultiNodeReader       AccessMode = "multi-node-reader-only"
	MultiNodeSingleWriter AccessMode = "multi-node-single-writer"
	MultiNodeMultiWriter  AccessMode = "multi-node-multi-writer"
)

// AccessModes lists every access mode.
var AccessModes = []AccessMode{SingleNodeReader, SingleNodeWriter, MultiNodeReader, MultiNodeSingleWriter, MultiNodeMultiWriter}

// SingleNode reports whether the mode allows one attachment only.
func (m AccessMode) SingleNode() bool { return m == SingleNodeReader || m == SingleNodeWriter }

// ReaderOnly reports whether the mode allows no writer.
func (m AccessMode) ReaderOnly() bool { return m == SingleNodeReader || m == MultiNodeReader }

// AttachmentMode says what a task sees of a volume.
type AttachmentMode string

// The attachment modes.
const (
	FileSystem  AttachmentMode = "file-system"
	BlockDevice AttachmentMode = "block-device"
)

// attachmentModes lists every attachment mode.
var attachmentModes = []AttachmentMode{FileSystem, BlockDevice}

// Capability is one way in which a volume can be used.
type Capability struct {
	AccessMode     AccessMode
	AttachmentMode AttachmentMode
}

func (c Capability) String() string { return string(c.AccessMode) + ", " + string(c.AttachmentMode) }

// Validate checks that both modes are known.
func (c Capability) Validate() error {
	if !slices.Contains(AccessModes, c.AccessMode) {
		return errs.InvalidKey("access_mode", "access_mode %.140q is not one of %q", c.AccessMode, AccessModes)
	}
	if !slices.Contains(attachmentModes, c.AttachmentMode) {
		return errs.InvalidKey("attachment_mode", "attachment_mode %.140q is not one of %q", c.AttachmentMode, attachmentModes)
	}
	return nil
}

// Access is a capability, and whether it is used for reading only.
type Access struct {
	Capability Capability
	ReadOnly   bool
}

// ExclusiveWriter reports whether this is a writer that tolerates no other.
func (a Access) ExclusiveWriter() bool {
	return !a.ReadOnly && a.Capability.AccessMode != MultiNodeMultiWriter
}

// OfAttachment returns the access of an attachment that serves the claim, and all that may share a node with it.
func (a Access) OfAttachment() Access {
	mode := a.Capability.AccessMode
	a.ReadOnly = a.ReadOnly && (mode.SingleNode() || mode.ReaderOnly())
	return a
}

// MountOptions say how a file system is made and mounted.
type MountOptions struct {
	FSType string
	Flags  MountFlags
}

// With returns o with each option that top sets replaced.
func (o MountOptions) With(top MountOptions) MountOptions {
	o.FSType = cmp.Or(top.FSType, o.FSType)
	if len(top.Flags) > 0 {
		o.Flags = top.Flags
	}
	return o
}

// Equal reports whether both would mount alike.
func (o MountOptions) Equal(other MountOptions) bool {
	return o.FSType == other.FSType && slices.Equal(o.Flags, other.Flags)
}

// Validate checks CSI's size limits.
func (o MountOptions) Validate() error {
	size := 0
	for _, flag := range o.Flags {
		size += clearLength(flag)
	}
	if size > MaxMapSize {
		return errs.Keys("mount_options", "mount_flags").Invalid("mount_flags are %d bytes in all; CSI's limit is %d", size, MaxMapSize)
	}
	return errs.AtKey("mount_options", Optional(ValidateName, "fs_type", o.FSType))
}
