// Package taskapi serves what only an allocation's node has: its logs, its files, its checks, and commands in its tasks.
package taskapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API. Only the leader knows the way to every node.
var Routes = []rest.Route{
	rest.At("GET /v1/client/fs/logs/{id}", rest.Own(acl.ReadLogs, acl.ReadFS), streamLogs).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/fs/ls/{id}", rest.Own(acl.ReadFS), listFiles).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/fs/stat/{id}", rest.Own(acl.ReadFS), statFile).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/fs/cat/{id}", rest.Own(acl.ReadFS), catFile).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/fs/readat/{id}", rest.Own(acl.ReadFS), readFileAt).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/fs/stream/{id}", rest.Own(acl.ReadFS), streamFile).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/allocation/{id}/checks", rest.Own(acl.ReadJob), listChecks).On(rest.OnLeaderOnly),
	rest.At("GET /v1/client/allocation/{id}/stats", rest.Own(acl.ReadJob), getStats).On(rest.OnLeaderOnly),
	rest.At("PUT /v1/client/allocation/{id}/restart", rest.Own(acl.AllocLifecycle), restartTasks).On(rest.OnLeaderOnly),
	rest.At("PUT /v1/client/allocation/{id}/signal", rest.Own(acl.AllocLifecycle), signalTasks).On(rest.OnLeaderOnly),
	rest.Websocket("GET /v1/client/allocation/{id}/exec", rest.Own(acl.AllocExec), execCommand),
}
