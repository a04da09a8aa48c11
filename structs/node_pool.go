package structs

// NodePool describes a set of nodes. A node joins one by naming it in its file, whether or not it is described.
type NodePool struct {
	Name, Description        string
	Meta                     map[string]string
	CreateIndex, ModifyIndex uint64
}

// Validate checks the pool's name and the size of the rest.
func (p *NodePool) Validate() error { return validateLabel("node pool", p.Name, p.Description, p.Meta) }
