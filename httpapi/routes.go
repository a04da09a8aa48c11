package httpapi

import "github.com/pannier-io/pannier/structs/acl"

// A route is one method on one path. POST serves wherever PUT does.
type route struct {
	pattern string
	needs   permission
	serve   handler
	place   place
	// rawBody leaves the body, of any size, for the handler to read.
	rawBody bool
}

// place says which agent answers.
type place uint8

const (
	// onLeader gives way to any server for a read with ?stale.
	onLeader place = iota
	onServer
	// onCaughtUp is any server that has the state.
	onCaughtUp
	onAgent
)

func at(pattern string, needs permission, serve handler) route {
	return route{pattern: pattern, needs: needs, serve: serve}
}

func (r route) on(p place) route { r.place = p; return r }
func (r route) raw() route       { r.rawBody = true; return r }

var (
	changeVolume = named(acl.WriteVolume).and(acl.Plugin, acl.Read)
	askProvider  = listed(listVolumes...).and(acl.Plugin, acl.Read)
	readJob      = named(acl.ReadJob)
	readNode     = scope(acl.Node, acl.Read)
	writeNode    = scope(acl.Node, acl.Write)
)

// routes is the whole API. docs/api.md lists the same rows.
var routes = []route{
	at("GET /v1/volumes", listed(listVolumes...), reading(listVolumeStubs)),
	at("GET /v1/volume/csi/{id}", named(readVolume...), reading(getVolume)),
	at("GET /v1/volume/csi/{id}/explain", named(readVolume...), reading(explainVolume)),
	at("PUT /v1/volume/csi/{id}", own(acl.WriteVolume).and(acl.Plugin, acl.Read), registerVolume),
	at("PUT /v1/volume/csi/{id}/create", own(acl.WriteVolume).and(acl.Plugin, acl.Read), createVolume),
	at("PUT /v1/volume/csi/{id}/modify", changeVolume, modifyVolume),
	at("PUT /v1/volume/csi/{id}/expand", changeVolume, expandVolume),
	at("DELETE /v1/volume/csi/{id}", named(acl.WriteVolume), deregisterVolume),
	at("DELETE /v1/volume/csi/{id}/delete", changeVolume, deleteVolume),
	at("PUT /v1/volume/csi/{id}/delete-when-unused", changeVolume, markVolume),
	at("DELETE /v1/volume/csi/{id}/delete-when-unused", changeVolume, unmarkVolume),
	at("PUT /v1/volume/csi/{id}/confirm", changeVolume, confirmVolume),
	at("DELETE /v1/volume/csi/{id}/detach", named(acl.MountVolume).and(acl.Plugin, acl.Read), detachVolume),
	at("GET /v1/volumes/external", askProvider, listExternalVolumes),
	at("GET /v1/volumes/snapshot", askProvider, listSnapshots),
	at("PUT /v1/volumes/snapshot", changeVolume, createSnapshot),
	at("DELETE /v1/volumes/snapshot", changeVolume, deleteSnapshot),

	at("GET /v1/volume-classes", scope(acl.Plugin, acl.Read), reading(listClasses)),
	at("GET /v1/volume-class/{id}", scope(acl.Plugin, acl.Read), reading(getClass)),
	at("PUT /v1/volume-class/{id}", scope(acl.Operator, acl.Write), applyClass),
	at("DELETE /v1/volume-class/{id}", scope(acl.Operator, acl.Write), deleteClass),

	at("GET /v1/plugins", scope(acl.Plugin, acl.List), reading(listPlugins)),
	at("GET /v1/plugin/csi/{id}", scope(acl.Plugin, acl.Read), reading(getPlugin)),

	at("GET /v1/overview", listed(listVolumes...), reading(getOverview)),
	at("GET /v1/overview/volumes", listed(listVolumes...), reading(listOverviewVolumes)),
	at("GET /v1/overview/nodes", readNode, reading(listOverviewNodes)),

	at("GET /v1/jobs", listed(acl.ListJobs), reading(listJobs)),
	at("PUT /v1/jobs", own(acl.SubmitJob), registerJob),
	at("PUT /v1/jobs/parse", named(acl.ParseJob, acl.SubmitJob), parseJob),
	at("PUT /v1/validate/job", own(acl.ReadJob, acl.SubmitJob), validateJob),
	at("GET /v1/job/{id}", readJob, ofJob(getJob)),
	at("PUT /v1/job/{id}", own(acl.SubmitJob), registerJob),
	at("DELETE /v1/job/{id}", named(acl.SubmitJob), stopJob),
	at("GET /v1/job/{id}/summary", readJob, ofJob(getJobSummary)),
	at("GET /v1/job/{id}/progress", readJob, ofJob(getJobProgress)),
	at("GET /v1/job/{id}/submission", readJob, ofJob(getJobSubmission)),
	at("GET /v1/job/{id}/allocations", readJob, reading(listJobAllocs)),
	at("GET /v1/job/{id}/evaluations", readJob, reading(listJobEvals)),
	at("GET /v1/job/{id}/deployment", readJob, reading(noDeployment)),
	at("GET /v1/job/{id}/deployments", readJob, reading(noRows)),
	at("GET /v1/deployments", listed(acl.ReadJob), reading(noRows)),

	at("GET /v1/evaluations", listed(acl.ReadJob), reading(listEvals)),
	at("GET /v1/evaluation/{id}", own(acl.ReadJob), reading(getEval)),
	at("GET /v1/evaluation/{id}/allocations", own(acl.ReadJob), reading(listEvalAllocs)),

	at("GET /v1/allocations", listed(acl.ReadJob), reading(listAllocs)),
	at("GET /v1/allocation/{id}", own(acl.ReadJob), reading(getAlloc)),
	at("PUT /v1/allocation/{id}/stop", own(acl.AllocLifecycle), stopAlloc),
	at("GET /v1/client/fs/logs/{id}", own(acl.ReadLogs, acl.ReadFS), streamLogs),

	at("GET /v1/nodes", readNode, reading(listNodes)),
	at("GET /v1/node/{id}", readNode, reading(getNode)),
	at("GET /v1/node/{id}/allocations", readNode, reading(listNodeAllocs)),
	at("PUT /v1/node/{id}/drain", writeNode, drainNode),
	at("PUT /v1/node/{id}/eligibility", writeNode, setEligibility),
	at("PUT /v1/node/{id}/out-of-service", writeNode, setOutOfService(true)),
	at("DELETE /v1/node/{id}/out-of-service", writeNode, setOutOfService(false)),
	at("PUT /v1/node/{id}/purge", writeNode, purgeNode),

	at("GET /v1/namespaces", anyToken, reading(listNamespaces)),
	at("GET /v1/namespace/{id}", anyToken, reading(getNamespace)),
	at("PUT /v1/namespace", management, applyNamespace),
	at("PUT /v1/namespace/{id}", management, applyNamespace),
	at("DELETE /v1/namespace/{id}", management, deleteNamespace),

	at("PUT /v1/search", anyToken, reading(search)),
	at("GET /v1/event/stream", anyToken, streamEvents).on(onCaughtUp),

	at("PUT /v1/acl/bootstrap", public, withACLs(bootstrapACL)),
	at("GET /v1/acl/policies", anyToken, withACLs(reading(listPolicies))),
	at("GET /v1/acl/policy/self", anyToken, withACLs(reading(listPolicies))),
	at("GET /v1/acl/policy/{id}", anyToken, withACLs(reading(getPolicy))),
	at("PUT /v1/acl/policy/{id}", management, withACLs(applyPolicy)),
	at("DELETE /v1/acl/policy/{id}", management, withACLs(deletePolicy)),
	at("GET /v1/acl/tokens", management, withACLs(reading(listTokens))),
	at("PUT /v1/acl/token", management, withACLs(putToken)),
	at("GET /v1/acl/token/{id}", anyToken, withACLs(reading(getToken))),
	at("PUT /v1/acl/token/{id}", management, withACLs(putToken)),
	at("DELETE /v1/acl/token/{id}", management, withACLs(deleteToken)),

	at("GET /v1/operator/raft/configuration", scope(acl.Operator, acl.Read), getRaftConfiguration),
	at("DELETE /v1/operator/raft/peer", management, removePeer),
	at("GET /v1/operator/snapshot", management, saveBackup),
	at("PUT /v1/operator/snapshot", management, restoreBackup).raw(),
	at("PUT /v1/system/gc", management, collectGarbage),

	at("GET /v1/agent/self", scope(acl.Agent, acl.Read), getSelf).on(onAgent),
	at("GET /v1/agent/pprof/{id}", scope(acl.Agent, acl.Write), getProfile).on(onAgent),
	at("GET /v1/agent/health", public, getHealth).on(onAgent),
	at("GET /v1/agent/members", readNode, getMembers).on(onServer),
	at("GET /v1/status/leader", public, getLeader).on(onServer),
	at("GET /v1/status/peers", public, getPeers).on(onServer),
	at("GET /v1/regions", public, getRegions).on(onAgent),
	at("GET /v1/metrics", public, getMetrics).on(onAgent),
}
