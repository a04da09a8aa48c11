package structs

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

// CheckStatus is the verdict of a check or, for a service, the worst of its checks'.
type CheckStatus string

// The verdicts, in Consul's spelling.
const (
	CheckPassing  CheckStatus = "passing"
	CheckWarning  CheckStatus = "warning"
	CheckCritical CheckStatus = "critical"
)

// Worse returns the worse of the two.
func (s CheckStatus) Worse(other CheckStatus) CheckStatus {
	if s == CheckPassing || other == CheckCritical {
		return other
	}
	return s
}

// Instance is what a node says of one service block of one allocation.
type Instance struct {
	// ID is unique within the allocation.
	ID, Name string
	// Address is an IP address or a host name. Port is zero for none.
	Address string
	Port    int
	Tags    []string
	Meta    map[string]string
	// Weight is that of its present status.
	Weight int
	Status CheckStatus
}

// Equal takes nil for empty, as storage does.
func (i Instance) Equal(other Instance) bool {
	return i.ID == other.ID && i.Name == other.Name && i.Address == other.Address && i.Port == other.Port &&
		i.Weight == other.Weight && i.Status == other.Status && slices.Equal(i.Tags, other.Tags) && maps.Equal(i.Meta, other.Meta)
}

var (
	serviceName = regexp.MustCompile(`^[a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?$`)
	hostName    = regexp.MustCompile(`^\w[\w.-]{0,252}$`)
)

// ValidateServiceName refuses a name that is no part of a host name.
func ValidateServiceName(what, name string) error {
	if !serviceName.MatchString(name) {
		return errs.Errorf(errs.Invalid, "%s %.140q must be up to 63 letters, digits, '-', '_' and '.', with a letter or a digit at each end", what, name)
	}
	return nil
}

// Validate is for what the node has filled in.
func (i Instance) Validate() error {
	if _, err := netip.ParseAddr(i.Address); err != nil && !hostName.MatchString(i.Address) {
		return errs.Errorf(errs.Invalid, "the address %.140q is neither an IP address nor a host name", i.Address)
	}
	return cmp.Or(ValidateServiceName("the name", i.Name), ValidateText("the ID", i.ID))
}

// Service is an instance in the catalog. It goes once its allocation is stopped or has ended.
type Service struct {
	Instance         Instance
	Namespace, JobID string
	Alloc            AllocID
	Node             NodeID
	// These are the node's, as it was when the instance last changed.
	NodeName, NodeAddress, Datacenter string
	// Away is true while its allocation waits for a node that is down.
	Away                     bool
	CreateIndex, ModifyIndex uint64
}

// Status counts one that is away as critical.
func (s *Service) Status() CheckStatus {
	if s.Away {
		return CheckCritical
	}
	return s.Instance.Status
}

// GivenOut reports whether those who look for the service are told of this instance.
func (s *Service) GivenOut() bool { return s.Status() != CheckCritical }

// ChooseServices returns so many of them. A key gets the same ones for as long as they exist, and different keys are spread over all.
func ChooseServices(all []*Service, count int, key string) []*Service {
	rank := func(s *Service) string { return HashSecret(key + s.Instance.ID) }
	return slices.SortedFunc(slices.Values(all), func(a, b *Service) int { return cmp.Compare(rank(a), rank(b)) })[:min(max(count, 0), len(all))]
}

// ServiceReport is all that a node says of one allocation's services.
type ServiceReport struct {
	Alloc AllocID
	// Instances leave out those that have gone to Consul.
	Instances []Instance
	// Passing is true if every check that an update has to wait for passes.
	Passing bool
}

// Equal takes nil for empty.
func (r ServiceReport) Equal(other ServiceReport) bool {
	return r.Alloc == other.Alloc && r.Passing == other.Passing && slices.EqualFunc(r.Instances, other.Instances, Instance.Equal)
}

// ServiceSummary is one name in the catalog, with the tags of all its instances.
type ServiceSummary struct {
	Name string
	Tags []string
}
