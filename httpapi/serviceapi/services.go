// Package serviceapi serves the catalog of services.
package serviceapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/services", rest.Listed(acl.ReadJob, acl.ReadService), rest.Reading(listServices)),
	rest.At("GET /v1/service/{id}", rest.Listed(acl.ReadJob, acl.ReadService), rest.Reading(getService)),
	rest.At("DELETE /v1/service/{id}/{instance}", rest.Named(acl.SubmitJob), deleteService),
}

func deleteService(c *rest.Call) (any, error) {
	return c.Wrote(leader.Index(c.Server.Cluster().Commit(c.Context, &state.DeleteService{Namespace: c.Namespace(), Name: c.ID(), ID: c.Request.PathValue("instance")})))
}

func namespacesOf(c *rest.Call, snap *state.Snapshot) (names []string) {
	if only := c.ListedNamespace(); only != "" {
		return []string{only}
	}
	for n := range snap.Namespaces(state.Page{Keep: c.May}) {
		names = append(names, n.Name)
	}
	return names
}

func listServices(c *rest.Call, snap *state.Snapshot) (any, error) {
	listed := []api.NamespaceServices{}
	for _, namespace := range namespacesOf(c, snap) {
		one := api.NamespaceServices{Namespace: namespace}
		for _, s := range snap.ServiceSummaries(namespace) {
			one.Services = append(one.Services, api.ServiceStub{ServiceName: s.Name, Tags: s.Tags})
		}
		if len(one.Services) > 0 {
			listed = append(listed, one)
		}
	}
	return listed, nil
}

func getService(c *rest.Call, snap *state.Snapshot) (any, error) {
	all, err := c.Params.Flag("all")
	if err != nil {
		return nil, err
	}
	var found []*structs.Service
	for _, namespace := range namespacesOf(c, snap) {
		found = slices.AppendSeq(found, rest.Where(snap.Services(namespace, c.ID()), func(s *structs.Service) bool { return all || s.GivenOut() }))
	}
	if c.Params.Has("choose") {
		number, key, _ := strings.Cut(c.Params.Get("choose"), "|")
		count, err := strconv.Atoi(number)
		if err != nil || count < 0 || key == "" {
			return nil, rest.Invalid("choose must be COUNT|KEY")
		}
		found = structs.ChooseServices(found, count, key)
	}
	slices.SortFunc(found, func(a, b *structs.Service) int { return cmp.Compare(a.Instance.ID, b.Instance.ID) })
	return rest.Listing[structs.Service, api.ServiceRegistration]{
		Rows: rest.Whole(slices.Values(found)), ID: func(s *structs.Service) string { return s.Instance.ID }, View: present.Service,
	}.Page(c)
}
