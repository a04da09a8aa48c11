package agentapi

import (
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	raftProtocol = "3"
	noLeader     = "the cluster has no leader"
	NotCaughtUp  = "this server has not caught up with the cluster's state since it started"
)

func getSelf(c *rest.Call) (any, error) {
	agent := c.Config
	self := &api.AgentSelf{
		Config: api.AgentConfig{
			NodeName: agent.Name, Region: agent.Region, Datacenter: agent.Datacenter,
			Version: api.AgentVersion{Version: version.Number(), Revision: version.Commit()},
			Server:  api.Switch{Enabled: c.Server != nil}, Client: api.Switch{Enabled: c.Client != nil},
			ACL: api.Switch{Enabled: c.ChecksTokens()}, UI: api.Switch{Enabled: c.HasUI},
		},
		Member: api.Member{Name: agent.Name},
		Stats:  map[string]map[string]string{},
	}
	if c.Server != nil {
		self.Member = *memberView(c.Server.Members.Self())
		self.Stats["nomad"] = map[string]string{
			"server": "true", "leader": strconv.FormatBool(c.Server.Leading()), "leader_addr": c.Server.LeaderAddr(),
		}
	}
	if c.Client != nil {
		self.Stats["client"] = map[string]string{"node_id": string(c.Client.NodeID())}
	}
	return self, nil
}

func getHealth(c *rest.Call) (any, error) {
	var health api.AgentHealth
	healthy := true
	role := func(problem string) *api.RoleHealth {
		if problem == "" {
			return &api.RoleHealth{OK: true, Message: "ok"}
		}
		healthy = false
		return &api.RoleHealth{Message: problem}
	}
	only := c.Params.Get("type")
	if c.Server != nil && only != "client" {
		switch {
		case c.Server.LeaderAddr() == "":
			health.Server = role(noLeader)
		case !c.Server.CaughtUp():
			health.Server = role(NotCaughtUp)
		default:
			health.Server = role("")
		}
	}
	if c.Client != nil && only != "server" {
		health.Client = role("")
		if err := c.Client.Health(); err != nil {
			health.Client = role(err.Error())
		}
	}
	if healthy {
		return health, nil
	}
	c.Response.Start("application/json")
	c.Response.WriteHeader(http.StatusServiceUnavailable)
	return nil, json.NewEncoder(c.Response.ResponseWriter).Encode(health)
}

func getMembers(c *rest.Call) (any, error) {
	self := c.Server.Members.Self()
	return &api.Members{
		ServerName: self.Name, ServerRegion: self.Region, ServerDC: self.Datacenter,
		Members: present.Each(c.Server.Members.List(), memberView),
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

func getLeader(c *rest.Call) (any, error) {
	if address := c.Server.LeaderAddr(); address != "" {
		return address, nil
	}
	return nil, errs.Errorf(errs.Unavailable, noLeader)
}

func getPeers(c *rest.Call) (any, error) {
	peers, _ := c.Server.Members.Peers()
	return present.Each(peers, func(p membership.Peer) string { return p.Address }), nil
}

func getRegions(c *rest.Call) (any, error) { return []string{c.Config.Region}, nil }
