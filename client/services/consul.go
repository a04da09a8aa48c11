package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// metaNode and metaAlloc mark the services in Consul that are this node's to remove.
	metaNode, metaAlloc = "pannier-node", "pannier-alloc"
	// resyncEvery makes up for a Consul agent that has lost what it was told.
	resyncEvery = 15 * time.Second
	// scriptTTL is how long Consul believes a script's last result, which only the agent can renew.
	scriptTTL   = 5 * time.Minute
	callTimeout = 10 * time.Second
)

// A registration is one service for Consul, which runs its checks too, but for scripts. So it needs no word from a stopped agent.
type registration struct {
	service
	// statuses go by the checks' order.
	statuses []structs.CheckStatus
}

func (r registration) forConsul(node structs.NodeID, alloc structs.AllocID) *consul.AgentServiceRegistration {
	given := &consul.AgentServiceRegistration{
		ID: r.id, Name: r.Name, Tags: r.Tags, Address: r.Address, Port: r.port, EnableTagOverride: r.EnableTagOverride,
		Meta:    structs.Overlay(r.Meta, map[string]string{"external-source": "nomad", metaNode: string(node), metaAlloc: string(alloc)}),
		Weights: &consul.AgentWeights{Passing: r.Weights.Passing, Warning: r.Weights.Warning}, TaggedAddresses: map[string]consul.ServiceAddress{},
	}
	for name, address := range r.TaggedAddresses {
		host, port, _ := net.SplitHostPort(address) // or it has no port
		number, _ := strconv.Atoi(port)
		given.TaggedAddresses[name] = consul.ServiceAddress{Address: cmp.Or(host, address), Port: cmp.Or(number, r.port)}
	}
	for i, c := range r.checks {
		given.Checks = append(given.Checks, c.forConsul(r.statuses[i]))
	}
	return given
}

func (c check) forConsul(status structs.CheckStatus) *consul.AgentServiceCheck {
	given := &consul.AgentServiceCheck{CheckID: c.id, Name: c.Name, Notes: c.Notes, Status: string(status)}
	switch c.Type {
	case workload.CheckScript:
		given.TTL = scriptTTL.String()
		return given
	case workload.CheckTCP:
		given.TCP = c.target
	case workload.CheckHTTP:
		given.HTTP, given.Method, given.Header, given.Body = c.url(), c.Method, c.Header, c.Body
	case workload.CheckGRPC:
		given.GRPC, given.GRPCUseTLS = c.target+"/"+c.GRPCService, c.GRPCUseTLS
	}
	given.Interval, given.Timeout, given.TLSServerName, given.TLSSkipVerify = c.Interval.String(), c.Timeout.String(), c.TLSServerName, c.TLSSkipVerify
	given.SuccessBeforePassing, given.FailuresBeforeWarning, given.FailuresBeforeCritical = c.SuccessBeforePassing, c.FailuresBeforeWarning, c.FailuresBeforeCritical
	return given
}

func (r *Registry) keepConsul(ctx context.Context) {
	client, done, err := r.config.Consul.Client()
	if err != nil {
		r.config.Logger.Error("no service can go to Consul", "error", err)
		return
	}
	defer done()
	registered := map[string]registration{}
	for said := ""; ctx.Err() == nil; {
		r.monitor.Lock()
		version := r.version
		r.monitor.Unlock()
		wait, err := resyncEvery, r.syncConsul(ctx, client.Agent(), registered)
		switch {
		case err == nil:
			said = ""
			r.monitor.Change(func() { r.synced = version })
		case err.Error() != said && ctx.Err() == nil:
			said = err.Error()
			r.config.Logger.Warn("cannot bring Consul up to date, and will keep trying", "error", err)
			fallthrough
		default:
			wait = time.Second
		}
		waiting, cancel := context.WithTimeout(ctx, wait)
		_ = r.monitor.Await(waiting, func() bool { return r.version != version })
		cancel()
		watch.Sleep(ctx, reportDelay)
	}
}

// syncConsul takes what this agent has registered, and keeps that up to date.
func (r *Registry) syncConsul(ctx context.Context, agent *consul.Agent, registered map[string]registration) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options := new(consul.QueryOptions).WithContext(ctx)
	found, err := agent.ServicesWithFilterOpts("", options)
	if err != nil {
		return err
	}
	wanted, owners, unknown := map[string]registration{}, map[string]structs.AllocID{}, map[string]bool{}
	r.monitor.Lock()
	for id, e := range r.allocs {
		unknown[string(id)] = !e.known
		for _, one := range e.forConsul {
			wanted[one.id], owners[one.id] = one, id
		}
	}
	r.monitor.Unlock()
	for id, service := range found {
		if _, stays := wanted[id]; !stays && service.Meta[metaNode] == string(r.config.Node) && !unknown[service.Meta[metaAlloc]] {
			err = errors.Join(err, agent.ServiceDeregisterOpts(id, options))
		}
	}
	maps.DeleteFunc(registered, func(id string, _ registration) bool { return found[id] == nil || owners[id] == "" })
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		if failure := r.register(ctx, agent, owners[id], wanted[id], registered[id]); failure != nil {
			err = errors.Join(err, fmt.Errorf("service %q: %w", wanted[id].Name, failure))
		} else {
			registered[id] = wanted[id]
		}
	}
	return err
}

// register also tells Consul of a check that has come to pass, which it would otherwise find only at its next turn.
func (r *Registry) register(ctx context.Context, agent *consul.Agent, alloc structs.AllocID, now, before registration) (err error) {
	cameUp := slices.Contains(before.statuses, structs.CheckCritical) && !slices.Contains(now.statuses, structs.CheckCritical)
	if !reflect.DeepEqual(now.service, before.service) || cameUp {
		if cameUp { // it would keep the status that it has
			err = agent.ServiceDeregisterOpts(now.id, new(consul.QueryOptions).WithContext(ctx))
		}
		return errors.Join(err, agent.ServiceRegisterOpts(now.forConsul(r.config.Node, alloc), consul.ServiceRegisterOpts{ReplaceExistingChecks: true}.WithContext(ctx)))
	}
	for i, c := range now.checks {
		if c.Type == workload.CheckScript {
			err = errors.Join(err, agent.UpdateTTLOpts(c.id, "", string(now.statuses[i]), new(consul.QueryOptions).WithContext(ctx)))
		}
	}
	return err
}
