package workload

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/structs"
)

// DeploymentID identifies a deployment. It is a UUID.
type DeploymentID string

// DeploymentStatus is how far a deployment has come, in Nomad's spelling.
type DeploymentStatus string

// The statuses. The last three are final.
const (
	DeploymentRunning    DeploymentStatus = "running"
	DeploymentPaused     DeploymentStatus = "paused"
	DeploymentSuccessful DeploymentStatus = "successful"
	DeploymentFailed     DeploymentStatus = "failed"
	DeploymentCancelled  DeploymentStatus = "cancelled"
)

// Deployment is the rollout of one version of a job.
type Deployment struct {
	Namespace, JobID string
	// JobIndex is the version's ModifyIndex.
	JobVersion, JobIndex, JobCreateIndex uint64

	ID     DeploymentID
	Status DeploymentStatus
	// Reason says why it has failed or was cancelled, and what followed.
	Reason string
	// Stable is true if the version has been healthy as a whole, even if too late. Rejected is true if an operator has found against it.
	Stable, Rejected bool
	Groups           map[string]GroupDeployment

	CreatedAt, ModifiedAt    time.Time
	CreateIndex, ModifyIndex uint64
}

// GroupDeployment is one group's part. Its counts are of the deployment's version, canaries included.
type GroupDeployment struct {
	Desired, Placed, Healthy, Unhealthy int
	// DesiredCanaries run beside the old version until they are Promoted.
	DesiredCanaries, HealthyCanaries int
	Canaries                         []structs.AllocID
	Promoted                         bool

	AutoRevert       bool
	ProgressDeadline time.Duration
	// ProgressBy is zero while no progress is due.
	ProgressBy time.Time
}

// AwaitsPromotion reports whether only canaries may be placed.
func (g GroupDeployment) AwaitsPromotion() bool { return g.DesiredCanaries > 0 && !g.Promoted }

// Promotable reports whether the canaries have proved themselves.
func (g GroupDeployment) Promotable() bool {
	return g.AwaitsPromotion() && g.HealthyCanaries >= g.DesiredCanaries
}

// HasDeployment reports whether the version is rolled out by one.
func (j *Job) HasDeployment() bool {
	return j.WantsAllocs() && !j.Type.Finishes() && slices.ContainsFunc(j.Groups, func(g *Group) bool {
		return g.Update.MaxParallel > 0 || g.Update.needsDeployment() != ""
	})
}

// DeploymentID returns that of a stored version's one deployment, or "".
func (j *Job) DeploymentID() DeploymentID {
	if !j.HasDeployment() {
		return ""
	}
	return DeploymentID(DerivedID(j.Key().String(), j.ModifyIndex))
}

// DerivedID returns a UUID that every server works out alike.
func DerivedID(name string, index uint64) string {
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s@%d", name, index)).String()
}

// NewDeployment returns the version's, as it begins.
func (j *Job) NewDeployment() *Deployment {
	return &Deployment{
		ID: j.DeploymentID(), Namespace: j.Namespace, JobID: j.ID, JobVersion: j.Version, JobIndex: j.ModifyIndex, JobCreateIndex: j.CreateIndex,
		Status: DeploymentRunning,
	}
}

// JobKey returns the identity of the deployment's job.
func (d *Deployment) JobKey() structs.JobKey {
	return structs.JobKey{Namespace: d.Namespace, ID: d.JobID}
}

// Active reports whether the deployment, which may be nil, has yet to end.
func (d *Deployment) Active() bool {
	return d != nil && (d.Status == DeploymentRunning || d.Status == DeploymentPaused)
}

// Failing reports whether the deployment, which may be nil, has failed, and its version has not come right since.
func (d *Deployment) Failing() bool { return d != nil && d.Status == DeploymentFailed && !d.Stable }

// HeldUp reports whether the deployment, which may be nil, replaces no allocation until someone acts.
func (d *Deployment) HeldUp() bool {
	return d.Failing() || d.Active() && (d.Status == DeploymentPaused || slices.ContainsFunc(slices.Collect(maps.Values(d.Groups)), GroupDeployment.AwaitsPromotion))
}

// Editable returns a copy that shares no map with it.
func (d *Deployment) Editable() *Deployment {
	next := *d
	next.Groups = make(map[string]GroupDeployment, len(d.Groups))
	maps.Copy(next.Groups, d.Groups)
	return &next
}

// Describe words the status. Nomad's tools know these phrases.
func (d *Deployment) Describe() string {
	switch d.Status {
	case DeploymentSuccessful:
		return "Deployment completed successfully"
	case DeploymentPaused:
		return "Deployment is paused"
	case DeploymentRunning:
		if d.HeldUp() {
			return "Deployment is running but requires promotion"
		}
		return "Deployment is running"
	}
	return d.Reason
}
