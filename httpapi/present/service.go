package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

// Service shows one instance.
func Service(s *structs.Service) *api.ServiceRegistration {
	i := s.Instance
	return &api.ServiceRegistration{
		ID: i.ID, ServiceName: i.Name, Namespace: s.Namespace, NodeID: string(s.Node), Datacenter: s.Datacenter, JobID: s.JobID, AllocID: string(s.Alloc),
		Tags: append([]string{}, i.Tags...), Address: i.Address, Port: i.Port, Meta: i.Meta, Status: string(s.Status()), Indexes: Indexes(s.CreateIndex, s.ModifyIndex),
	}
}
