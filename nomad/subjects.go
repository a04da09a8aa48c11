package nomad

import (
	"github.com/pannier-io/pannier/nomad/auth"
	"github.com/pannier-io/pannier/nomad/backups"
	"github.com/pannier-io/pannier/nomad/catalog"
	"github.com/pannier-io/pannier/nomad/copiers"
	"github.com/pannier-io/pannier/nomad/disks"
	"github.com/pannier-io/pannier/nomad/gc"
	"github.com/pannier-io/pannier/nomad/identity"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/nomad/joining"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/namespaces"
	"github.com/pannier-io/pannier/nomad/nodes"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/nomad/secretsources"
	"github.com/pannier-io/pannier/nomad/variables"
	"github.com/pannier-io/pannier/nomad/volumes"
	"github.com/pannier-io/pannier/nomad/watches"
)

// Subjects are the parts of the product that a server serves. Each knows the server as package leader
// describes it, and those that talk to nodes have the router too.
type Subjects struct {
	Auth          *auth.Service
	Joining       *joining.Service
	Namespaces    *namespaces.Service
	Nodes         *nodes.Service
	Volumes       *volumes.Service
	Jobs          *jobs.Service
	GC            *gc.Service
	Backups       *backups.Service
	Copiers       *copiers.Service
	Watches       *watches.Service
	Variables     *variables.Service
	Identity      *identity.Service
	SecretSources *secretsources.Service
}

// newSubjects also returns those that have work to do on the leader.
func newSubjects(cluster leader.Cluster, router *routing.Router, members *membership.Service, keys *keyring.Service, config Config) (Subjects, []leader.Subject) {
	keep := scheduler.Retention{Jobs: config.JobGCThreshold, Evals: config.EvalGCThreshold, Nodes: config.NodeGCThreshold}
	s := Subjects{
		Auth:       auth.New(cluster, keys, config.DataDir),
		Joining:    joining.New(cluster, router, joining.Config{Region: config.Region, Authority: config.Authority, Servers: members.Addresses}),
		Namespaces: namespaces.New(cluster),
		Nodes: nodes.New(cluster, router, nodes.Config{
			MinHeartbeatTTL: config.MinHeartbeatTTL, HeartbeatGrace: config.HeartbeatGrace, FailoverHeartbeatTTL: config.FailoverHeartbeatTTL,
			Storage: config.Storage, Servers: members.Addresses, Keys: keys, Logger: config.Logger, Registerer: config.Registerer,
		}),
		Volumes: volumes.New(cluster, router, keys, config.Storage, config.Logger.Named("volumes"), config.Registerer),
		Jobs:    jobs.New(cluster, keys, config.Storage.KeepReplaced, config.Logger.Named("scheduler")),
		GC:      gc.New(cluster, keep, config.Logger),
		Copiers: copiers.New(cluster, router, keys, config.Logger.Named("copiers")),
		Watches: watches.New(router),
	}
	s.Backups = backups.New(cluster, router, s.Copiers, config.Logger.Named("backups"), config.Registerer)
	s.Variables = variables.New(cluster, keys, s.Watches, config.ParsePolicy)
	config.Identity.Region = config.Region
	s.Identity = identity.New(cluster, router, keys, config.Identity)
	s.SecretSources = &secretsources.Service{
		Cluster: cluster, Keys: keys, OpenVariable: s.Variables.Open, SignForVault: s.Identity.SignForVault, Vault: config.Vault, Logger: config.Logger.Named("secrets"),
	}
	disks.Serve(router)
	catalog.Serve(router, s.Watches)
	return s, []leader.Subject{members, keys, s.Nodes, s.Volumes, s.Jobs, s.Copiers, s.Backups, s.SecretSources, s.GC}
}
