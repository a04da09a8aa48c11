package state

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var services = &table[structs.Service]{
	id: serviceTable, name: "services", since: 2,
	key: func(s *structs.Service) key {
		return keyOf(s.Namespace, s.Instance.Name, string(s.Alloc), s.Instance.ID)
	},
	indexes: map[string]index[structs.Service]{
		"alloc": func(s *structs.Service) key { return keyOf(string(s.Alloc)) },
		// DNS ignores case.
		"host": func(s *structs.Service) key {
			return keyOf(strings.ToLower(s.Namespace), strings.ToLower(s.Instance.Name))
		},
	},
	stamp: func(s, old *structs.Service, c *Changes) {
		if s.CreateIndex, s.ModifyIndex = c.Index, c.Index; old != nil {
			s.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[structs.Service] { return &c.Services },
}

// Services lists the instances of one name, whatever their status.
func (s *Snapshot) Services(namespace, name string) iter.Seq[*structs.Service] {
	return services.list(s, primary, keyOf(namespace, name))
}

// ServicesInAnyCase is Services for names whose case is unknown.
func (s *Snapshot) ServicesInAnyCase(namespace, name string) iter.Seq[*structs.Service] {
	return services.list(s, "host", keyOf(strings.ToLower(namespace), strings.ToLower(name)))
}

// ServiceSummaries lists, by name, the namespace's services that have an instance which is given out.
func (s *Snapshot) ServiceSummaries(namespace string) (all []structs.ServiceSummary) {
	for row := range filter(services.list(s, primary, keyOf(namespace)), (*structs.Service).GivenOut) {
		if len(all) == 0 || all[len(all)-1].Name != row.Instance.Name {
			all = append(all, structs.ServiceSummary{Name: row.Instance.Name, Tags: []string{}})
		}
		last := &all[len(all)-1]
		last.Tags = append(last.Tags, row.Instance.Tags...)
	}
	for i := range all {
		slices.Sort(all[i].Tags)
		all[i].Tags = slices.Compact(all[i].Tags)
	}
	return all
}

// FailsCheck reports whether the catalog has a service of the allocation that is not given out.
func (s *Snapshot) FailsCheck(id structs.AllocID) bool {
	return slices.ContainsFunc(s.allocServices(id), func(row *structs.Service) bool { return !row.GivenOut() })
}

func (s *Snapshot) allocServices(id structs.AllocID) []*structs.Service {
	return slices.Collect(services.list(s, "alloc", keyOf(string(id))))
}

// ServicesAreNews reports whether the node's word would change the state.
func (s *Snapshot) ServicesAreNews(node structs.NodeID, report structs.ServiceReport) bool {
	alloc := s.Alloc(report.Alloc)
	if alloc == nil || alloc.Node != node || !alloc.Live() {
		return false
	}
	old := s.allocServices(alloc.ID)
	return changesPassing(alloc, report.Passing) || len(old) != len(report.Instances) || slices.ContainsFunc(old, func(row *structs.Service) bool {
		return !slices.ContainsFunc(report.Instances, row.Instance.Equal)
	})
}

// changesPassing spares a healthy allocation's row, whose change would wake its node and the scheduler.
func changesPassing(alloc *workload.Allocation, passing bool) bool {
	return passing == alloc.PassingSince.IsZero() && (passing || alloc.Health != workload.Healthy) && alloc.Group().HasChecks()
}

// ReportServices replaces the services of some of a node's allocations. What is late, or not its own, is ignored.
type ReportServices struct {
	Node    structs.NodeID
	Reports []structs.ServiceReport
}

func (c *ReportServices) apply(tx *txn) error {
	node, err := tx.needNode(c.Node)
	if err != nil {
		return err
	}
	for _, report := range c.Reports {
		if tx.ServicesAreNews(c.Node, report) {
			tx.replaceServices(node, tx.Alloc(report.Alloc), report)
		}
	}
	return nil
}

func (tx *txn) replaceServices(node *structs.Node, alloc *workload.Allocation, report structs.ServiceReport) {
	old := tx.allocServices(alloc.ID)
	for _, row := range old {
		if !slices.ContainsFunc(report.Instances, func(i structs.Instance) bool { return i.ID == row.Instance.ID && i.Name == row.Instance.Name }) {
			services.remove(tx, row)
		}
	}
	for _, instance := range report.Instances {
		if instance.Validate() == nil && !slices.ContainsFunc(old, func(row *structs.Service) bool { return row.Instance.Equal(instance) }) {
			services.put(tx, &structs.Service{
				Instance: instance, Namespace: alloc.Namespace, JobID: alloc.JobID, Alloc: alloc.ID, Away: alloc.Status == workload.AllocUnknown,
				Node: node.ID, NodeName: node.Info.Name, NodeAddress: node.Info.Address, Datacenter: node.Info.Datacenter,
			})
		}
	}
	if changesPassing(alloc, report.Passing) {
		tx.changeAlloc(alloc.ID, func(a *workload.Allocation) {
			if a.PassingSince = (time.Time{}); report.Passing {
				a.PassingSince = tx.now
			}
		})
	}
}

// DeleteService takes an instance out of the catalog. It comes back with its node's next report on the allocation.
type DeleteService struct{ Namespace, Name, ID string }

func (c *DeleteService) apply(tx *txn) error {
	for row := range tx.Services(c.Namespace, c.Name) {
		// One that fails is the record that its allocation does.
		if row.Instance.ID == c.ID && row.GivenOut() {
			services.remove(tx, row)
			return nil
		}
	}
	return errs.Errorf(errs.NotFound, "service %.140q has no instance %.140q that is given out", c.Name, c.ID)
}

// followServices takes an allocation's services away in the entry that stops it or finds its node down, with no word from the node.
func (tx *txn) followServices(alloc *workload.Allocation) {
	if tx.header.lastChange(serviceTable) == 0 {
		return
	}
	for _, row := range tx.allocServices(alloc.ID) {
		next := *row
		if next.Away = alloc.Status == workload.AllocUnknown; !alloc.Live() {
			services.remove(tx, row)
		} else if next.Away != row.Away {
			services.put(tx, &next)
		}
	}
}
