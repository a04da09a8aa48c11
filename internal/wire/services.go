package wire

import (
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// Any node may watch these. A service that has no instances has no value.
const (
	// ServiceWatch has every instance of the name, whatever its status, and HostWatch those that are given out under the name in any case.
	ServiceWatch WatchKind[[]*structs.Service] = "service"
	HostWatch    WatchKind[[]*structs.Service] = "service-host"
	// CatalogWatch has the names in a namespace.
	CatalogWatch WatchKind[[]structs.ServiceSummary] = "catalog"
)

// ReportServices is a node's call, and Checks a server's.
const (
	ReportServices rpc.Method[ServicesRequest, Empty]       = "Node.ReportServices"
	Checks         rpc.Method[ChecksRequest, []CheckResult] = "Client.Checks"
)

// ServicesRequest replaces what the leader has of some allocations' services.
type ServicesRequest struct {
	Identity Identity
	Reports  []structs.ServiceReport
}

// ChecksRequest asks for the latest result of each of an allocation's checks.
type ChecksRequest struct{ Alloc structs.AllocID }

// CheckResult is the state of one check.
type CheckResult struct {
	// Task is empty for a check of the group's.
	ID, Name, Service, Task string
	Status                  structs.CheckStatus
	// Readiness is true if no update waits for it.
	Readiness bool
	// At is zero until it has run. Code is an HTTP status.
	At     time.Time
	Code   int
	Output string
}
