package httpapi

import (
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	raftProtocol = "3"
	noLeader     = "the cluster has no leader"
	notCaughtUp  = "this server has not caught up with the cluster's state since it started"
)

func getSelf(c *call) (any, error) {
	agent := c.config.Agent
	self := &api.AgentSelf{
		Config: api.AgentConfig{
			NodeName: agent.Name, Region: agent.Region, Datacenter: agent.Datacenter,
			Version: api.AgentVersion{Version: version.Number(), Revision: version.Commit()},
			Server:  api.Switch{Enabled: c.server != nil}, Client: api.Switch{Enabled: c.config.Client != nil},
			ACL: api.Switch{Enabled: agent.ACL.Enabled}, UI: api.Switch{Enabled: c.config.UI != nil},
		},
		Member: api.Member{Name: agent.Name},
		Stats:  map[string]map[string]string{},
	}
	if c.server != nil {
		self.Member = *memberView(c.server.Members.Self())
		self.Stats["nomad"] = map[string]string{
			"server": "true", "leader": strconv.FormatBool(c.server.Leading()), "leader_addr": c.server.LeaderAddr(),
		}
	}
	if c.config.Client != nil {
		self.Stats["client"] = map[string]string{"node_id": string(c.config.Client.NodeID())}
	}
	return self, nil
}

func getHealth(c *call) (any, error) {
	var health api.AgentHealth
	well := true
	role := func(trouble string) *api.RoleHealth {
		if trouble == "" {
			return &api.RoleHealth{OK: true, Message: "ok"}
		}
		well = false
		return &api.RoleHealth{Message: trouble}
	}
	only := c.params.Get("type")
	if c.server != nil && only != "client" {
		switch {
		case c.server.LeaderAddr() == "":
			health.Server = role(noLeader)
		case !c.server.CaughtUp():
			health.Server = role(notCaughtUp)
		default:
			health.Server = role("")
		}
	}
	if c.config.Client != nil && only != "server" {
		health.Client = role("")
		if err := c.config.Client.Health(); err != nil {
			health.Client = role(err.Error())
		}
	}
	if well {
		return health, nil
	}
	c.start("application/json")
	c.w.WriteHeader(http.StatusServiceUnavailable)
	return nil, json.NewEncoder(c.w).Encode(health)
}

func getMembers(c *call) (any, error) {
	self := c.server.Members.Self()
	return &api.Members{
		ServerName: self.Name, ServerRegion: self.Region, ServerDC: self.Datacenter,
		Members: each(c.server.Members.List(), memberView),
	}, nil
}

func memberView(m membership.Member) *api.Member {
	host, port, _ := net.SplitHostPort(m.Address) // a server's address has both
	view := &api.Member{Name: m.Name + "." + m.Region, Addr: host, Status: "failed", Tags: map[string]string{
		"id": m.ID, "role": "nomad", "region": m.Region, "dc": m.Datacenter,
		"rpc_addr": host, "port": port, "build": m.Version, "raft_vsn": raftProtocol,
	}}
	view.Port, _ = strconv.Atoi(port)
	if m.Alive {
		view.Status = "alive"
	}
	return view
}

func getLeader(c *call) (any, error) {
	if address := c.server.LeaderAddr(); address != "" {
		return address, nil
	}
	return nil, errs.Errorf(errs.Unavailable, noLeader)
}

func getPeers(c *call) (any, error) {
	peers, _ := c.server.Members.Peers()
	return each(peers, func(p membership.Peer) string { return p.Address }), nil
}

func getRegions(c *call) (any, error) { return []string{c.config.Agent.Region}, nil }
