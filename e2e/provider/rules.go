//go:build linux

package provider

import (
	"maps"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

// judge notes the rule that a call breaks, if any. The call still goes ahead,
// as it would at a real provider.
func (p *Provider) judge(c *Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	d := p.disks[c.id]
	if p.features.lacks(c.Method) {
		p.faultLocked(c, "the plugin does not offer this call")
	} else if d != nil {
		if req, ok := c.Request.(interface{ GetSecrets() map[string]string }); ok && d.secret && len(req.GetSecrets()) == 0 {
			p.faultLocked(c, "it lacks the volume's secrets")
		}
		if problem := d.violation(c, p.features, p.fenced[c.Node]); problem != "" {
			p.faultLocked(c, problem)
		}
	}
}

// violation is the whole order of CSI calls. A fenced node may be detached under
// its mounts, and may not have heard of that yet.
func (d *disk) violation(c *Call, f Features, fenced bool) string {
	switch req := c.Request.(type) {
	case *csi.DeleteVolumeRequest:
		if disk := d.view(); len(disk.Attached) > 0 || f.NoAttach && !disk.Idle() {
			return "it is still in use"
		}
	case *csi.ControllerExpandVolumeRequest:
		if f.OfflineExpansion && !d.view().Idle() {
			return "it is in use, and the plugin expands only offline"
		}
	case *csi.ControllerPublishVolumeRequest:
		shared := strings.HasPrefix(req.GetVolumeCapability().GetAccessMode().GetMode().String(), "MULTI_NODE")
		for node := range d.attached {
			if node != c.Node && !shared {
				return "it is still attached to " + node
			}
		}
	case *csi.ControllerUnpublishVolumeRequest:
		if c.Node == "" {
			return "it names no node, and so detaches from all"
		}
		if d.attached[c.Node] && (d.staged[c.Node] || d.mountedOn(c.Node)) && !fenced {
			return "the node is healthy and still has it mounted"
		}
	case *csi.NodeStageVolumeRequest:
		return d.objectionToUse(c.Node, req, f, fenced)
	case *csi.NodePublishVolumeRequest:
		if !f.NoStage && !d.staged[c.Node] {
			return "it is not staged"
		}
		return d.objectionToUse(c.Node, req, f, fenced)
	case *csi.NodeUnstageVolumeRequest:
		if d.mountedOn(c.Node) {
			return "it is still mounted"
		}
	}
	return ""
}

type useRequest interface {
	GetPublishContext() map[string]string
	GetVolumeContext() map[string]string
}

func (d *disk) objectionToUse(node string, req useRequest, f Features, fenced bool) string {
	switch {
	case !maps.Equal(req.GetVolumeContext(), d.context):
		return "it lacks the volume context"
	case f.lacks(Attach):
		return ""
	case !d.attached[node] && !fenced:
		return "it is not attached"
	case !maps.Equal(req.GetPublishContext(), publishContext(node)):
		return "it lacks the publish context"
	}
	return ""
}
