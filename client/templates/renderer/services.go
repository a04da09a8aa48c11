package renderer

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/consul-template/dependency"
	consul "github.com/hashicorp/consul/api"

	"github.com/pannier-io/pannier/structs"
)

// instances returns those of a query's name that have its tag, in its datacenter, if it gives those.
func (r *reading) instances(parts map[string]string, keep func(*structs.Service) bool) []*structs.Service {
	value, _ := r.get(OneService, "", parts["name"])
	return slices.DeleteFunc(slices.Clone(value.Services), func(s *structs.Service) bool {
		return !keep(s) || parts["tag"] != "" && !slices.Contains(s.Instance.Tags, parts["tag"]) || parts["dc"] != "" && parts["dc"] != s.Datacenter
	})
}

func sortedTags(tags []string) dependency.ServiceTags {
	return append([]string{}, slices.Sorted(slices.Values(tags))...)
}

var errServiceArguments = errors.New("give a service, or a count, a key and a service")

func (r *reading) nomadService(args ...any) (listed []*dependency.NomadService, _ error) {
	if len(args) != 1 && len(args) != 3 {
		return nil, errServiceArguments
	}
	query, _ := args[len(args)-1].(string)
	parts, err := r.parts(dependency.NomadServiceQueryRe, query)
	if err != nil || query == "" {
		return nil, cmp.Or(err, errServiceArguments)
	}
	found := r.instances(parts, (*structs.Service).GivenOut)
	if len(args) == 3 {
		count, isCount := args[0].(int)
		key, isKey := args[1].(string)
		if found = structs.ChooseServices(found, count, key); !isCount || !isKey {
			return nil, errServiceArguments
		}
	}
	for _, s := range found {
		i := s.Instance
		listed = append(listed, &dependency.NomadService{
			ID: i.ID, Name: i.Name, Node: string(s.Node), Address: i.Address, Port: i.Port, Datacenter: s.Datacenter,
			Tags: sortedTags(i.Tags), JobID: s.JobID, AllocID: string(s.Alloc),
		})
	}
	return listed, nil
}

func (r *reading) nomadServices(query ...string) (listed []*dependency.NomadServicesSnippet, err error) {
	_, err = r.parts(dependency.NomadServicesQueryRe, strings.Join(query, ""))
	value, _ := r.get(AllServices, "", "")
	for _, s := range value.Summaries {
		listed = append(listed, &dependency.NomadServicesSnippet{Name: s.Name, Tags: sortedTags(s.Tags)})
	}
	return listed, err
}

func (r *reading) services(query ...string) (listed []*dependency.CatalogSnippet, err error) {
	_, err = r.parts(dependency.CatalogServicesQueryRe, strings.Join(query, ""))
	value, _ := r.get(AllServices, "", "")
	for _, s := range value.Summaries {
		listed = append(listed, &dependency.CatalogSnippet{Name: s.Name, Tags: sortedTags(s.Tags)})
	}
	return listed, err
}

func (r *reading) service(query ...string) (listed []*dependency.HealthService, _ error) {
	parts, err := r.parts(dependency.HealthServiceQueryRe, strings.Join(query, "|"))
	if parts["name"] == "" {
		return nil, err
	}
	wanted := strings.Split(cmp.Or(parts["filter"], dependency.HealthPassing), ",")
	for _, s := range r.instances(parts, func(s *structs.Service) bool {
		return slices.Contains(wanted, dependency.HealthAny) || slices.Contains(wanted, string(s.Status()))
	}) {
		i := s.Instance
		listed = append(listed, &dependency.HealthService{
			Node: s.NodeName, NodeID: string(s.Node), NodeAddress: s.NodeAddress, ID: i.ID, Name: i.Name, Address: i.Address, Port: i.Port,
			ServiceMeta: i.Meta, Tags: sortedTags(i.Tags), Status: string(s.Status()), Weights: consul.AgentWeights{Passing: i.Weight, Warning: i.Weight},
		})
	}
	slices.SortFunc(listed, func(a, b *dependency.HealthService) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
	})
	return listed, nil
}

func (r *reading) node(query ...string) (*dependency.CatalogNode, error) {
	if name := strings.Join(query, ""); name != "" && name != r.Node.Node {
		return nil, errors.New("only a real Consul describes other nodes, and the node's agent file names none")
	}
	return &dependency.CatalogNode{Node: &r.Node}, nil
}
