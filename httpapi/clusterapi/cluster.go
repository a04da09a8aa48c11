// Package clusterapi serves join tokens, and the machines that use them.
package clusterapi

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/joining"
	"github.com/pannier-io/pannier/structs"
)

const defaultTokenTTL = time.Hour

// Routes are this package's part of the API. A machine that joins has a join token, and no ACL token.
var Routes = []rest.Route{
	rest.At("PUT /v1/cluster/token", rest.Management, createToken),
	rest.At("DELETE /v1/cluster/tokens", rest.Management, revokeTokens),
	rest.At("GET /v1/cluster/authority", rest.Public, getAuthority),
	rest.At("PUT /v1/cluster/join", rest.Public, join),
}

func createToken(c *rest.Call) (any, error) {
	var request api.JoinTokenRequest
	if len(c.Body) > 0 {
		if err := c.Decode(&request); err != nil {
			return nil, err
		}
	}
	authority, err := c.Server.Joining.Authority()
	if err != nil {
		return nil, err
	}
	if !c.Config.TLS.HTTP || c.Config.TLS.VerifyHTTPSClient {
		return nil, rest.Invalid("a machine joins over HTTPS, before it has a certificate: the servers need tls.http = true, and tls.verify_https_client = false")
	}
	token, secret, err := c.Server.Joining.CreateToken(c.Context, request.Server, cmp.Or(time.Duration(request.TTL), defaultTokenTTL), cmp.Or(request.Uses, 1))
	if err != nil {
		return nil, err
	}
	pin := authority.Pin()
	text, err := api.Invitation{Address: c.Config.Listen.AdvertiseHTTP, Region: c.Config.Region, Pin: pin[:], Secret: secret, Server: token.Server}.Text()
	return &api.JoinToken{Token: text, Server: token.Server, Uses: token.Uses, ExpirationTime: token.ExpiresAt}, err
}

func revokeTokens(c *rest.Call) (any, error) {
	return c.Wrote(c.Server.Joining.RevokeTokens(c.Context))
}

func getAuthority(c *rest.Call) (any, error) {
	authority, err := c.Server.Joining.Authority()
	if err != nil {
		return nil, err
	}
	return &api.Authority{Certificate: string(authority.Pair().Certificate)}, nil
}

func join(c *rest.Call) (any, error) {
	var request api.JoinRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	node := structs.NodeID(request.NodeID)
	certificate, err := c.Server.Joining.Join(c.Context, joining.Applicant{
		TokenSecret: request.Secret, PublicKey: request.PublicKey, IPs: request.IPs, Identity: wire.Identity{Node: node, Secret: request.NodeSecret},
	})
	if err != nil {
		return nil, err
	}
	c.Logger.Info("a machine used a join token", "addresses", request.IPs, "server", node == "", "node", node)
	reply := &api.JoinReply{
		Certificate: string(certificate), Servers: c.Server.Members.Addresses(),
		Datacenter: c.Config.Datacenter, MinQuorum: c.Config.Autopilot.MinQuorum,
	}
	if node != "" {
		return reply, nil
	}
	authority, err := c.Server.Joining.Authority()
	if err != nil {
		return nil, err
	}
	reply.AuthorityKey = string(authority.Pair().Key)
	return reply, nil
}
