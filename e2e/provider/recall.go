//go:build linux

package provider

// Recall takes in the disks of an earlier provider whose files are now in this
// one's folder. As after a power cut, their attachments remain and their mounts do not.
func (p *Provider) Recall(disks map[string]Disk) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, was := range disks {
		d := &disk{
			id: was.ID, name: name, context: was.Context, deleted: !was.Exists,
			attached: map[string]bool{}, staged: map[string]bool{}, mounts: map[string]string{},
		}
		for _, node := range was.Attached {
			d.attached[node] = true
		}
		p.disks[d.id] = d
	}
}
