package services

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A service is a block with all that it refers to filled in. Its Address is never empty.
type service struct {
	workload.Service
	// owner is its task, or empty for the group.
	id, owner string
	port      int
	checks    []check
}

// A check is one of a service's, likewise.
type check struct {
	workload.Check
	id, service, owner string
	// target is HOST:PORT, but for a script.
	target string
}

func (c check) url() string {
	return cmp.Or(c.Protocol, "http") + "://" + c.target + "/" + strings.TrimPrefix(c.Path, "/")
}

// A place is where the services of one task, or the group's, are.
type place struct {
	facts taskenv.Facts
	// driverAddress is asked only for a service that needs it.
	driverAddress func() (string, error)
}

// resolve takes the block's number among its owner's.
func (p place) resolve(block workload.Service, owner string, number int) (s service, err error) {
	env, alloc := taskenv.New(p.facts), p.facts.Alloc
	if alloc.Canary && len(block.CanaryTags) > 0 {
		block.Tags = block.CanaryTags
	}
	if alloc.Canary && len(block.CanaryMeta) > 0 {
		block.Meta = block.CanaryMeta
	}
	s = service{Service: block, owner: owner}
	s.Name, s.Port, s.Address = env.Replace(block.Name), env.Replace(block.Port), env.Replace(block.Address)
	s.Tags, s.Meta, s.TaggedAddresses = env.ReplaceEach(block.Tags), env.ReplaceAll(block.Meta), env.ReplaceAll(block.TaggedAddresses)
	s.id = fmt.Sprintf("_nomad-task-%s-%s-%s-%s", alloc.ID, cmp.Or(owner, "group-"+alloc.GroupName), s.Name, s.Port)
	if number > 0 {
		s.id += "-" + strconv.Itoa(number)
	}
	given := s.Address
	if s.Address, s.port, err = p.addressOf(s.AddressMode, s.Port, given); err != nil {
		return s, err
	}
	for i, block := range block.Checks {
		c := check{Check: block, id: fmt.Sprintf("_nomad-check-%.40s", structs.HashSecret(fmt.Sprint(s.id, " ", i))), service: s.Name, owner: owner}
		for _, text := range []*string{&c.Name, &c.Port, &c.Path, &c.Method, &c.Body, &c.Command, &c.GRPCService, &c.TLSServerName} {
			*text = env.Replace(*text)
		}
		c.Args, c.Header = env.ReplaceEach(c.Args), map[string][]string{}
		for name, values := range block.Header {
			c.Header[name] = env.ReplaceEach(values)
		}
		if c.Type != workload.CheckScript {
			host, port, err := p.addressOf(c.AddressMode, c.Port, given)
			if c.target = net.JoinHostPort(host, strconv.Itoa(port)); err != nil {
				return s, fmt.Errorf("check %q: %w", c.Name, err)
			}
		}
		s.checks = append(s.checks, c)
	}
	return s, cmp.Or(env.Err(), s.instance(structs.CheckPassing).Validate())
}

// addressOf takes a port's label or number, or neither. In the automatic mode, an address that is given goes before the host's.
func (p place) addressOf(mode workload.AddressMode, label, given string) (host string, number int, err error) {
	ports := p.facts.Alloc.PortsOf(p.facts.Task.Name)
	port := workload.AssignedPort{HostIP: p.facts.Node.Info.Address}
	if i := slices.IndexFunc(ports, func(port workload.TaskPort) bool { return port.Label == label }); i >= 0 {
		port = ports[i].AssignedPort
	} else if port.Value, err = strconv.Atoi(cmp.Or(label, "0")); err != nil {
		return "", 0, fmt.Errorf("the group's network has no port %q", label)
	}
	inside := cmp.Or(max(port.To, 0), port.Value)
	switch mode {
	case workload.AddressAlloc, workload.AddressDriver:
		if host = p.facts.AllocIP; host == "" && mode == workload.AddressAlloc {
			err = errors.New("the allocation's network has given it no address")
		} else if host == "" {
			host, err = p.driverAddress()
		}
		return host, inside, err
	case workload.AddressAuto:
		return cmp.Or(given, port.HostIP), port.Value, nil
	default:
		return port.HostIP, port.Value, nil
	}
}

func (s service) instance(status structs.CheckStatus) structs.Instance {
	instance := structs.Instance{ID: s.id, Name: s.Name, Address: s.Address, Port: s.port, Tags: s.Tags, Meta: s.Meta, Weight: s.Weights.Passing, Status: status}
	if status == structs.CheckWarning {
		instance.Weight = s.Weights.Warning
	}
	return instance
}
