package httpapi

import "net/http"

// who is a set of the callers that TestEveryRouteKeepsToItsRow sends each request as.
type who uint8

const (
	// stranger has no token.
	stranger who = 1 << iota
	// outsider may do all in another namespace. Like the next two, it may read nodes and plugins.
	outsider
	// lister may list the team's jobs and volumes.
	lister
	// reader has policy = "read" in the team's namespace.
	reader

	nobody   who = 0
	listers      = lister | reader
	anyToken     = outsider | listers
	everyone     = stranger | anyToken
)

// A probe is a request to a route, in the team's namespace.
type probe struct{ id, query, body string }

// An accessRow says who may use a route.
type accessRow struct {
	// probe is a sound request, aimed at something that exists.
	probe
	// open is who gets a 200. All others must be refused.
	open who
	// wrong is a request that is refused even with a management token, if possible by the state.
	// Every route but a GET needs one, unless it is neverWrong.
	wrong      *probe
	neverWrong bool
	// status is what a management token gets for a GET, if not 200.
	status int
}

// accessTable has a row for each route.
func accessTable(w *team) map[string]accessRow {
	var (
		missing    = &probe{id: "missing"}
		garbage    = &probe{body: "garbage"}
		volume     = probe{id: teamVolume}
		job        = probe{id: teamJob}
		alloc      = probe{id: w.alloc.ID, query: "task=t&type=stdout&path=a&follow=false"}
		eval       = probe{id: w.alloc.EvalID}
		node       = probe{id: testNode}
		deployment = probe{id: w.deployment}
		pool       = probe{id: "default"}
		variable   = probe{id: "nomad/jobs/" + teamJob}
		plugin     = probe{query: "plugin_id=" + testPlugin + "&per_page=1"}

		unknownJoin = probe{body: `{"Secret": "unknown"}`}
		putVolume   = probe{id: teamVolume, body: volumeBody(teamName, teamVolume)}
		wrongVolume = &probe{id: "new", body: volumeBody("missing", "new")}
		putJob      = probe{id: "new", body: `{"Job": ` + jobBody(teamName) + `}`}
		wrongJob    = &probe{id: "new", body: `{"EnforceIndex": true, "JobModifyIndex": 1, "Job": ` + jobBody(teamName) + `}`}
	)
	const (
		drain    = `{"DrainSpec": {"Deadline": 1}}`
		eligible = `{"Eligibility": "eligible"}`
		rules    = `{"Rules": "node { policy = \"read\" }"}`
		token    = `{"Type": "management"}`
	)
	snapshot := func(volume string) string {
		return `{"Snapshots": [{"SourceVolumeID": "` + volume + `", "Name": "` + teamSnapshot + `"}]}`
	}
	return map[string]accessRow{
		"GET /v1/volumes":                               {open: listers},
		"GET /v1/volume/csi/{id}":                       {probe: volume, open: reader},
		"GET /v1/volume/csi/{id}/explain":               {probe: volume, open: reader},
		"GET /v1/volume/host/{id}":                      {probe: probe{id: teamHostVolume}, open: reader},
		"PUT /v1/volume/host/create":                    {probe: probe{body: `{"Volume": {"Name": "new"}}`}, wrong: &probe{body: `{"Volume": {"Name": "new", "NodeID": "missing"}}`}},
		"DELETE /v1/volume/host/{id}":                   {probe: probe{id: teamHostVolume}, wrong: &volume},
		"PUT /v1/volume/host/register":                  {wrong: &probe{}},
		"GET /v1/volumes/claims":                        {open: reader},
		"DELETE /v1/volumes/claim/{id}":                 {probe: *missing, wrong: missing},
		"DELETE /v1/volume/host/{id}/delete":            {probe: probe{id: teamHostVolume}, wrong: &volume},
		"PUT /v1/volume/csi/{id}":                       {probe: putVolume, wrong: wrongVolume},
		"PUT /v1/volume/csi/{id}/create":                {probe: putVolume, wrong: wrongVolume},
		"PUT /v1/volume/csi/{id}/modify":                {probe: probe{id: teamVolume, body: `{"Withdraw": true}`}, wrong: &probe{id: "missing", body: `{"Withdraw": true}`}},
		"PUT /v1/volume/csi/{id}/expand":                {probe: probe{id: teamVolume, body: `{"CapacityBytes": 1}`}, wrong: &probe{id: "missing", body: `{"CapacityBytes": 1}`}},
		"DELETE /v1/volume/csi/{id}":                    {probe: volume, wrong: &volume},
		"DELETE /v1/volume/csi/{id}/delete":             {probe: volume, wrong: &volume},
		"PUT /v1/volume/csi/{id}/delete-when-unused":    {probe: volume, wrong: missing},
		"DELETE /v1/volume/csi/{id}/delete-when-unused": {probe: volume, wrong: missing},
		"PUT /v1/volume/csi/{id}/confirm":               {probe: volume, wrong: missing},
		"DELETE /v1/volume/csi/{id}/detach":             {probe: probe{id: teamVolume, query: "node=a"}, wrong: &probe{id: teamVolume, query: "node=a&force"}},
		"GET /v1/volumes/external":                      {probe: plugin, open: listers},
		"GET /v1/volumes/snapshot":                      {probe: plugin, open: listers},
		"PUT /v1/volumes/snapshot":                      {probe: probe{body: snapshot(teamVolume)}, wrong: &probe{body: snapshot(teamSpare)}},
		"DELETE /v1/volumes/snapshot":                   {probe: probe{query: "plugin_id=disks&snapshot_id=" + teamSnapshot}, wrong: &probe{query: "plugin_id=missing&snapshot_id=x"}},
		"GET /v1/volume-classes":                        {open: anyToken},
		"GET /v1/volume-class/{id}":                     {probe: probe{id: "fast"}, open: anyToken},
		"PUT /v1/volume-class/{id}":                     {probe: probe{id: "fast", body: `{"PluginID": "disks"}`}, wrong: &probe{id: "fast", body: `{}`}},
		"DELETE /v1/volume-class/{id}":                  {probe: probe{id: "fast"}, wrong: missing},
		"GET /v1/plugins":                               {open: anyToken},
		"GET /v1/plugin/csi/{id}":                       {probe: probe{id: testPlugin}, open: anyToken},

		"PUT /v1/volume/csi/{id}/move": {probe: probe{id: teamSpare, body: `{"Class": "fast"}`}, wrong: &probe{id: teamSpare, body: `{"Class": "missing"}`}},
		"GET /v1/moves":                {open: reader},
		"GET /v1/move/{id}":            {probe: probe{id: w.move}, open: reader},
		"PUT /v1/move/{id}":            {probe: probe{id: w.move, body: `{}`}, wrong: &probe{id: w.move, body: `{}`}},
		"DELETE /v1/move/{id}":         {probe: probe{id: w.move}, wrong: missing},

		"GET /v1/backups":             {open: reader},
		"PUT /v1/backups":             {probe: probe{body: `{"JobID": "` + teamJob + `"}`}, wrong: &probe{body: `{"Volumes": ["missing"]}`}},
		"PUT /v1/backup/{id}/restore": {probe: probe{id: w.backup, body: `{}`}, wrong: &probe{id: w.backup, body: `{"Class": "missing"}`}},
		"PUT /v1/backup/{id}/verify":  {probe: probe{id: w.backup, body: `{}`}, wrong: &probe{id: w.backup, body: `{"Prefix": "a"}`}},
		"GET /v1/restores":            {open: reader},
		"GET /v1/restore/{id}":        {probe: probe{id: w.restore}, open: reader},
		"DELETE /v1/restore/{id}":     {probe: probe{id: w.restore}, wrong: missing},
		"GET /v1/backup/{id}":         {probe: probe{id: w.backup}, open: reader},
		"DELETE /v1/backup/{id}":      {probe: probe{id: w.backup}, wrong: &probe{id: w.backup[:3]}},

		"GET /v1/backup-repositories":       {open: reader},
		"GET /v1/backup-repository/{id}":    {probe: probe{id: teamRepository}, open: reader},
		"PUT /v1/backup-repository/{id}":    {probe: probe{id: teamRepository, body: toJSON(remoteRepository())}, wrong: &probe{id: teamRepository, body: `{}`}},
		"DELETE /v1/backup-repository/{id}": {probe: probe{id: teamRepository}, wrong: missing},

		"PUT /v1/job/{id}/plan":                     {probe: putJob, wrong: &probe{id: "new", body: "{}"}},
		"PUT /v1/job/{id}/evaluate":                 {probe: job, wrong: missing},
		"GET /v1/job/{id}/versions":                 {probe: probe{id: teamJob, query: "diffs=true"}, open: reader},
		"PUT /v1/job/{id}/revert":                   {probe: probe{id: teamJob, body: "{}"}, wrong: &probe{id: teamJob, body: "{}"}},
		"PUT /v1/job/{id}/stable":                   {probe: probe{id: teamJob, body: "{}"}, wrong: &probe{id: teamJob, body: `{"JobVersion": 9}`}},
		"GET /v1/deployment/{id}":                   {probe: deployment, open: reader},
		"GET /v1/deployment/allocations/{id}":       {probe: deployment, open: reader},
		"PUT /v1/deployment/pause/{id}":             {probe: deployment, wrong: missing},
		"PUT /v1/deployment/fail/{id}":              {probe: deployment, wrong: missing},
		"PUT /v1/deployment/promote/{id}":           {probe: deployment, wrong: &probe{id: w.deployment, body: `{"All": true}`}},
		"PUT /v1/deployment/allocation-health/{id}": {probe: deployment, wrong: &probe{id: w.deployment, body: `{"HealthyAllocationIDs": ["missing"]}`}},
		"PUT /v1/client/allocation/{id}/restart":    {probe: alloc, wrong: &probe{id: w.failed.ID}},
		"PUT /v1/client/allocation/{id}/signal":     {probe: alloc, wrong: &probe{id: w.alloc.ID, body: `{"Signal": "none"}`}},

		"GET /v1/client/stats":         {probe: probe{query: "node_id=" + testNode}, open: anyToken},
		"GET /v1/client/metadata":      {probe: probe{query: "node_id=" + testNode}, open: anyToken},
		"PUT /v1/client/metadata":      {probe: probe{query: "node_id=" + testNode, body: `{"Meta": {"a": "b"}}`}, wrong: &probe{query: "node_id=" + testNode, body: "{}"}},
		"GET /v1/node/pools":           {open: anyToken},
		"PUT /v1/node/pools":           {probe: probe{body: `{"Name": "new"}`}, wrong: &probe{body: `{"Name": "all"}`}},
		"GET /v1/node/pool/{id}":       {probe: pool, open: anyToken},
		"PUT /v1/node/pool/{id}":       {probe: probe{id: "new", body: "{}"}, wrong: &probe{id: "all", body: "{}"}},
		"DELETE /v1/node/pool/{id}":    {probe: pool, wrong: &pool},
		"GET /v1/node/pool/{id}/nodes": {probe: pool, open: anyToken},
		"GET /v1/node/pool/{id}/jobs":  {probe: pool, open: listers},

		"GET /v1/acl/roles":          {open: anyToken},
		"PUT /v1/acl/role":           {probe: probe{body: toJSON(w.role)}, wrong: &probe{body: `{"Name": "new", "Policies": [{"Name": "missing"}]}`}},
		"GET /v1/acl/role/{id}":      {probe: probe{id: w.role.ID}},
		"GET /v1/acl/role/name/{id}": {probe: probe{id: w.role.Name}},
		"PUT /v1/acl/role/{id}":      {probe: probe{id: w.role.ID, body: toJSON(w.role)}, wrong: &probe{id: w.role.ID, body: "{}"}},
		"DELETE /v1/acl/role/{id}":   {probe: probe{id: w.role.ID}, wrong: missing},

		"GET /v1/overview":         {open: listers},
		"GET /v1/overview/safety":  {open: listers},
		"GET /v1/overview/rights":  {open: anyToken},
		"GET /v1/overview/volumes": {open: listers},
		"GET /v1/overview/nodes":   {open: anyToken},

		"GET /v1/jobs":                        {open: listers},
		"PUT /v1/jobs":                        {probe: putJob, wrong: wrongJob},
		"PUT /v1/jobs/parse":                  {probe: probe{body: toJSON(map[string]string{"JobHCL": jobText("new", "", "")})}, open: reader, wrong: garbage},
		"PUT /v1/validate/job":                {probe: putJob, open: reader, wrong: garbage},
		"GET /v1/job/{id}":                    {probe: job, open: reader},
		"PUT /v1/job/{id}":                    {probe: putJob, wrong: wrongJob},
		"DELETE /v1/job/{id}":                 {probe: job, wrong: missing},
		"PUT /v1/job/{id}/dispatch":           {probe: probe{id: teamParent, body: "{}"}, wrong: &probe{id: teamJob, body: "{}"}},
		"PUT /v1/job/{id}/periodic/force":     {probe: probe{id: teamPeriodic}, wrong: &job},
		"GET /v1/job/{id}/scale":              {probe: job, open: reader},
		"PUT /v1/job/{id}/scale":              {probe: probe{id: teamJob, body: `{"Count": 1, "Target": {"Group": "g"}}`}, wrong: &probe{id: teamJob, body: `{"Count": 1}`}},
		"GET /v1/scaling/policies":            {open: reader},
		"GET /v1/scaling/policy/{id}":         {probe: probe{id: w.scalingPolicy}, open: reader},
		"GET /v1/job/{id}/summary":            {probe: job, open: reader},
		"GET /v1/job/{id}/progress":           {probe: job, open: reader},
		"GET /v1/job/{id}/submission":         {probe: job},
		"GET /v1/job/{id}/allocations":        {probe: job, open: reader},
		"GET /v1/job/{id}/evaluations":        {probe: job, open: reader},
		"GET /v1/job/{id}/deployment":         {probe: job, open: reader},
		"GET /v1/job/{id}/deployments":        {probe: job, open: reader},
		"GET /v1/deployments":                 {open: reader},
		"GET /v1/evaluations":                 {open: reader},
		"GET /v1/evaluation/{id}":             {probe: eval, open: reader},
		"GET /v1/evaluation/{id}/allocations": {probe: eval, open: reader},
		"GET /v1/allocations":                 {open: reader},
		"GET /v1/allocation/{id}":             {probe: alloc, open: reader},
		"PUT /v1/allocation/{id}/stop":        {probe: alloc, wrong: missing},

		"GET /v1/client/fs/logs/{id}":           {probe: alloc},
		"GET /v1/client/allocation/{id}/stats":  {probe: alloc, open: reader},
		"GET /v1/client/allocation/{id}/checks": {probe: alloc, open: reader},
		"GET /v1/services":                      {open: reader},
		"DELETE /v1/service/{id}/{instance}":    {probe: job, wrong: missing},
		"GET /v1/service/{id}":                  {probe: job, open: reader},
		"GET /v1/vars":                          {open: anyToken},
		"GET /v1/var/{id...}":                   {probe: variable},
		"PUT /v1/var/{id...}":                   {probe: probe{id: variable.id, body: `{"Items": {"a": "b"}}`}, wrong: &probe{id: variable.id, query: "cas=1", body: `{"Items": {"a": "b"}}`}},
		"DELETE /v1/var/{id...}":                {probe: variable, wrong: &probe{id: variable.id, query: "cas=1"}},
		"GET /.well-known/jwks.json":            {open: everyone},
		"GET /.well-known/openid-configuration": {open: everyone},
		"GET /v1/client/fs/ls/{id}":             {probe: alloc},
		"GET /v1/client/fs/stat/{id}":           {probe: alloc},
		"GET /v1/client/fs/cat/{id}":            {probe: alloc},
		"GET /v1/client/fs/readat/{id}":         {probe: alloc},
		"GET /v1/client/fs/stream/{id}":         {probe: alloc},
		"GET /v1/client/allocation/{id}/exec":   {probe: alloc, status: http.StatusBadRequest},

		"GET /v1/nodes":                       {open: anyToken},
		"GET /v1/node/{id}":                   {probe: node, open: anyToken},
		"GET /v1/node/{id}/allocations":       {probe: node, open: anyToken},
		"PUT /v1/node/{id}/drain":             {probe: probe{id: testNode, body: drain}, wrong: &probe{id: "missing", body: drain}},
		"PUT /v1/node/{id}/eligibility":       {probe: probe{id: testNode, body: eligible}, wrong: &probe{id: "missing", body: eligible}},
		"PUT /v1/node/{id}/out-of-service":    {probe: node, wrong: &node},
		"DELETE /v1/node/{id}/out-of-service": {probe: node, wrong: missing},
		"PUT /v1/node/{id}/purge":             {probe: node, wrong: &node},

		"GET /v1/namespaces":        {open: anyToken},
		"GET /v1/namespace/{id}":    {probe: probe{id: teamName}, open: listers},
		"PUT /v1/namespace":         {probe: probe{body: `{"Name": "new"}`}, wrong: &probe{body: `{"Name": "no good"}`}},
		"PUT /v1/namespace/{id}":    {probe: probe{id: teamName, body: `{}`}, wrong: &probe{id: "no.good", body: `{}`}},
		"DELETE /v1/namespace/{id}": {probe: probe{id: teamName}, wrong: &probe{id: teamName}},

		"PUT /v1/search":       {probe: probe{body: `{"Context": "all"}`}, open: anyToken, wrong: garbage},
		"GET /v1/event/stream": {probe: probe{query: "index=1"}, open: anyToken},

		"PUT /v1/acl/bootstrap":      {wrong: &probe{}},
		"GET /v1/acl/policies":       {open: anyToken},
		"GET /v1/acl/policy/self":    {open: anyToken},
		"GET /v1/acl/policy/{id}":    {probe: probe{id: w.tokens[reader].Policies[0]}, open: reader},
		"PUT /v1/acl/policy/{id}":    {probe: probe{id: "new", body: rules}, wrong: &probe{id: "a%5Cb", body: rules}},
		"DELETE /v1/acl/policy/{id}": {probe: probe{id: w.tokens[reader].Policies[0]}, wrong: missing},
		"GET /v1/acl/tokens":         {},
		"PUT /v1/acl/token":          {probe: probe{body: token}, wrong: &probe{body: `{"Type": "client"}`}},
		"GET /v1/acl/token/{id}":     {probe: probe{id: w.tokens[reader].AccessorID}, open: reader},
		"PUT /v1/acl/token/{id}":     {probe: probe{id: w.tokens[reader].AccessorID, body: token}, wrong: &probe{id: "missing", body: token}},
		"DELETE /v1/acl/token/{id}":  {probe: probe{id: w.tokens[reader].AccessorID}, wrong: missing},

		"PUT /v1/cluster/token":     {wrong: &probe{body: `{"Uses": -1}`}},
		"DELETE /v1/cluster/tokens": {neverWrong: true},
		"GET /v1/cluster/authority": {open: everyone},
		"PUT /v1/cluster/join":      {probe: unknownJoin, wrong: &unknownJoin},

		"GET /v1/operator/raft/configuration":       {},
		"DELETE /v1/operator/raft/peer":             {probe: probe{query: "address=" + w.server.Addr()}, wrong: &probe{query: "id=missing"}},
		"GET /v1/operator/snapshot":                 {},
		"PUT /v1/operator/snapshot":                 {wrong: garbage},
		"GET /v1/operator/backup":                   {},
		"PUT /v1/operator/backup":                   {wrong: &probe{body: `{"Repository": {"Name": "state", "URL": "relative", "Password": "p"}}`}},
		"DELETE /v1/operator/backup":                {neverWrong: true},
		"PUT /v1/operator/backup/create":            {wrong: &probe{}},
		"GET /v1/operator/keys":                     {},
		"PUT /v1/operator/keys":                     {wrong: &probe{body: `{"Keys": [{"ID": "0123456789abcdef", "Secret": "AAAA"}]}`}},
		"GET /v1/operator/keyring/keys":             {},
		"PUT /v1/operator/keyring/rotate":           {wrong: &probe{query: "algo=none"}},
		"PUT /v1/operator/raft/transfer-leadership": {probe: probe{query: "address=" + w.server.Addr()}, wrong: &probe{query: "id=missing"}},
		"PUT /v1/operator/keys/rotate":              {neverWrong: true},
		"PUT /v1/system/gc":                         {neverWrong: true},
		"GET /v1/agent/self":                        {},
		"GET /v1/agent/pprof/{id}":                  {probe: probe{id: "heap"}},
		"GET /v1/agent/health":                      {open: everyone},
		"GET /v1/agent/members":                     {open: anyToken},
		"GET /v1/status/leader":                     {open: everyone},
		"GET /v1/status/peers":                      {open: everyone},
		"GET /v1/regions":                           {open: everyone},
		"GET /v1/metrics":                           {open: everyone},
	}
}
