//go:build linux

package provider

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/pannier-io/pannier/plugins/local"
)

// disk is what the calls so far have made of a volume.
type disk struct {
	id, name    string
	context     map[string]string
	secret      bool // it was created with secrets
	manyWriters bool
	deleted     bool
	attached    map[string]bool   // by node
	staged      map[string]bool   // by node
	mounts      map[string]string // target path to node
}

// A Disk is a volume as the provider sees it. The lists hold node names in
// order; Mounted has one for each target.
type Disk struct {
	Exists                    bool
	ID                        string
	Context                   map[string]string
	Attached, Staged, Mounted []string
}

// Idle reports whether the volume is nowhere attached, staged or mounted.
func (d Disk) Idle() bool { return len(d.Attached)+len(d.Staged)+len(d.Mounted) == 0 }

func (d *disk) view() Disk {
	return Disk{
		Exists: !d.deleted, ID: d.id, Context: d.context,
		Attached: slices.Sorted(maps.Keys(d.attached)), Staged: slices.Sorted(maps.Keys(d.staged)), Mounted: slices.Sorted(maps.Values(d.mounts)),
	}
}

func (d *disk) mountedOn(node string) bool { return slices.Contains(d.view().Mounted, node) }

// Disks returns every volume that was ever created, by name.
func (p *Provider) Disks() map[string]Disk {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[string]Disk{}
	for _, d := range p.disks {
		all[d.name] = d.view()
	}
	return all
}

// Disk returns one volume, or the zero Disk.
func (p *Provider) Disk(volume string) Disk { return p.Disks()[volume] }

// Make creates a directory volume behind the orchestrator's back, to be registered.
func (p *Provider) Make(volume, viaNode string) (Disk, error) {
	p.mu.Lock()
	backend := p.instances[viaNode].backend
	p.mu.Unlock()
	req := &csi.CreateVolumeRequest{Name: volume, VolumeCapabilities: []*csi.VolumeCapability{singleWriter()}}
	reply, err := csi.NewControllerClient(backend).CreateVolume(p.ctx, req)
	if err == nil {
		err = p.note(&Call{Request: req}, reply)
	}
	return p.Disk(volume), err
}

// AttachTo attaches a volume behind the orchestrator's back, to a node that has been served.
func (p *Provider) AttachTo(volume, node string) error {
	p.mu.Lock()
	backend := p.instances[node].backend
	p.mu.Unlock()
	req := &csi.ControllerPublishVolumeRequest{VolumeId: p.Disk(volume).ID, NodeId: node, VolumeCapability: singleWriter()}
	reply, err := csi.NewControllerClient(backend).ControllerPublishVolume(p.ctx, req)
	if err != nil {
		return err
	}
	return p.note(&Call{Request: req, Node: node, id: req.GetVolumeId()}, reply)
}

func singleWriter() *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
	}
}

// note takes in a call that has had its effect.
func (p *Provider) note(c *Call, reply proto.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if req, ok := c.Request.(*csi.CreateVolumeRequest); ok {
		return p.addLocked(req, reply.(*csi.CreateVolumeResponse).GetVolume())
	}
	d := p.disks[c.id]
	if d == nil {
		return nil
	}
	switch req := c.Request.(type) {
	case *csi.DeleteVolumeRequest:
		d.deleted = true
	case *csi.ControllerPublishVolumeRequest:
		d.attached[c.Node] = true
	case *csi.ControllerUnpublishVolumeRequest:
		delete(d.attached, c.Node)
	case *csi.NodeStageVolumeRequest:
		d.staged[c.Node] = true
	case *csi.NodeUnstageVolumeRequest:
		delete(d.staged, c.Node)
	case *csi.NodePublishVolumeRequest:
		d.mounts[req.GetTargetPath()] = c.Node
	case *csi.NodeUnpublishVolumeRequest:
		delete(d.mounts, req.GetTargetPath())
	}
	return nil
}

func (p *Provider) addLocked(req *csi.CreateVolumeRequest, made *csi.Volume) error {
	id := made.GetVolumeId()
	if d := p.disks[id]; d != nil && !d.deleted {
		return nil
	}
	p.disks[id] = &disk{
		id: id, name: req.GetName(), context: made.GetVolumeContext(), secret: len(req.GetSecrets()) > 0,
		manyWriters: slices.ContainsFunc(req.GetVolumeCapabilities(), func(c *csi.VolumeCapability) bool {
			return c.GetAccessMode().GetMode() == csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
		}),
		attached: map[string]bool{}, staged: map[string]bool{}, mounts: map[string]string{},
	}
	if made.GetVolumeContext()["kind"] != string(local.KindDirectory) || made.GetContentSource() != nil {
		return nil
	}
	// Writers do not create the journal, so none can start on a bare directory.
	journal := filepath.Join(p.folder(id), journalFile)
	return cmp.Or(os.WriteFile(journal, nil, 0o600), os.Chmod(journal, 0o666))
}

func (p *Provider) folder(id string) string { return filepath.Join(p.dir, "volumes", id, "data") }

// Folder is where a directory volume's files are.
func (p *Provider) Folder(volume string) string { return p.folder(p.Disk(volume).ID) }

// Fence says that the node is lost, so that it is no fault to detach under its mounts, or to move a volume while a call is open there.
func (p *Provider) Fence(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fenced[node] = true
}

// ForgetMounts takes in a power cut on the node, which ends its mounts but not its attachments.
func (p *Provider) ForgetMounts(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.disks {
		delete(d.staged, node)
		maps.DeleteFunc(d.mounts, func(_, holder string) bool { return holder == node })
	}
}
