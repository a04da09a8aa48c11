// Package agentapi serves what concerns an agent or the cluster itself: health, members, Raft, backups, keys, metrics and profiles.
package agentapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/operator/raft/configuration", rest.Scope(acl.Operator, acl.Read), getRaftConfiguration),
	rest.At("DELETE /v1/operator/raft/peer", rest.Management, removePeer),
	rest.At("PUT /v1/operator/raft/transfer-leadership", rest.Management, transferLeadership),
	rest.At("GET /v1/operator/snapshot", rest.Management, saveBackup),
	rest.At("PUT /v1/operator/snapshot", rest.Management, restoreBackup).Raw(),
	rest.At("GET /v1/operator/backup", rest.Scope(acl.Operator, acl.Read), rest.Reading(getStateBackups)),
	rest.At("PUT /v1/operator/backup", rest.Management, enableStateBackups),
	rest.At("DELETE /v1/operator/backup", rest.Management, disableStateBackups),
	rest.At("PUT /v1/operator/backup/create", rest.Management, createStateBackup),
	rest.At("GET /v1/operator/keys", rest.Management, exportKeys).On(rest.OnLeaderOnly),
	rest.At("PUT /v1/operator/keys", rest.Management, importKeys),
	rest.At("PUT /v1/operator/keys/rotate", rest.Management, rotateKeys),
	rest.At("GET /v1/operator/keyring/keys", rest.Management, listRootKeys).On(rest.OnLeaderOnly),
	rest.At("PUT /v1/operator/keyring/rotate", rest.Management, rotateRootKey),
	rest.At("GET "+keySetPath, rest.Public, getKeySet).On(rest.OnLeaderOnly),
	rest.At("GET /.well-known/openid-configuration", rest.Public, getDiscovery).On(rest.OnServer),
	rest.At("PUT /v1/system/gc", rest.Management, collectGarbage),
	rest.At("GET /v1/agent/self", rest.Scope(acl.Agent, acl.Read), getSelf).On(rest.OnAgent),
	rest.At("GET /v1/agent/pprof/{id}", rest.Scope(acl.Agent, acl.Write), getProfile).On(rest.OnAgent),
	rest.At("GET /v1/agent/health", rest.Public, getHealth).On(rest.OnAgent),
	rest.At("GET /v1/agent/members", rest.Scope(acl.Node, acl.Read), getMembers).On(rest.OnServer),
	rest.At("GET /v1/status/leader", rest.Public, getLeader).On(rest.OnServer),
	rest.At("GET /v1/status/peers", rest.Public, getPeers).On(rest.OnServer),
	rest.At("GET /v1/regions", rest.Public, getRegions).On(rest.OnAgent),
	rest.At("GET /v1/metrics", rest.Public, getMetrics).On(rest.OnAgent),
}
