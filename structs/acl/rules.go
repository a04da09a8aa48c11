package acl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Rules is a set of rules. The hcl tags give each field's key in a policy's text.
type Rules struct {
	Namespaces  []*Rule     `hcl:"namespace"`
	HostVolumes []*Rule     `hcl:"host_volume"`
	NodePools   []*Rule     `hcl:"node_pool"`
	Node        *ScopeRule  `hcl:"node"`
	Agent       *ScopeRule  `hcl:"agent"`
	Operator    *ScopeRule  `hcl:"operator"`
	Plugin      *PluginRule `hcl:"plugin"`
}

// Rule grants capabilities on the namespaces, host volumes or node pools that it names.
type Rule struct {
	// Name may hold * as a wildcard. A namespace's rule with none is about "default".
	Name string `hcl:",label"`
	// Policy is shorthand for a set of capabilities.
	Policy       string   `hcl:"policy" oneof:"deny read write scale"`
	Capabilities []string `hcl:"capabilities"`
	// Variables is only for a namespace.
	Variables *VariableRules `hcl:"variables"`
}

// ScopeRule grants a level on something that has no namespace.
type ScopeRule struct {
	Policy string `hcl:"policy,required" oneof:"deny read write"`
}

// PluginRule grants a level on plugins.
type PluginRule struct {
	Policy string `hcl:"policy,required" oneof:"deny list read write"`
}

// Deny is the policy, and the capability, that refuses all that its rule names.
const Deny = "deny"

// Capability is a right in a namespace, or on a host volume.
type Capability string

// The capabilities that Pannier acts on, in Nomad's spelling.
const (
	deny Capability = Deny

	ListJobs       Capability = "list-jobs"
	ParseJob       Capability = "parse-job"
	ReadJob        Capability = "read-job"
	SubmitJob      Capability = "submit-job"
	DispatchJob    Capability = "dispatch-job"
	ScaleJob       Capability = "scale-job"
	ReadJobScaling Capability = "read-job-scaling"
	ListScaling    Capability = "list-scaling-policies"
	ReadScaling    Capability = "read-scaling-policy"
	ReadLogs       Capability = "read-logs"
	ReadFS         Capability = "read-fs"
	AllocExec      Capability = "alloc-exec"
	AllocNodeExec  Capability = "alloc-node-exec"
	AllocLifecycle Capability = "alloc-lifecycle"
	RegisterPlugin Capability = "csi-register-plugin"
	ListVolume     Capability = "csi-list-volume"
	ReadVolume     Capability = "csi-read-volume"
	MountVolume    Capability = "csi-mount-volume"
	WriteVolume    Capability = "csi-write-volume"
	// ReadService is Pannier's own: the part of ReadJob that shows services.
	ReadService Capability = "read-service"
	// AdoptVolume is Pannier's own: to take a disk or snapshot that the cluster has never known.
	AdoptVolume Capability = "csi-adopt-volume"
	// These are Pannier's own too. WriteBackup takes, verifies and deletes backups.
	ReadBackup      Capability = "read-backup"
	WriteBackup     Capability = "write-backup"
	RestoreBackup   Capability = "restore-backup"
	WriteRepository Capability = "write-backup-repository"

	ReadHostVolume     Capability = "host-volume-read"
	CreateHostVolume   Capability = "host-volume-create"
	RegisterHostVolume Capability = "host-volume-register"
	DeleteHostVolume   Capability = "host-volume-delete"
	WriteHostVolume    Capability = "host-volume-write"

	MountReadOnly  Capability = "mount-readonly"
	MountReadWrite Capability = "mount-readwrite"
)

// vocabulary is what one kind of rule may say.
type vocabulary struct {
	block     string
	shorthand map[string][]Capability
	known     []Capability
	// idle capabilities are Nomad's, for things that Pannier lacks.
	idle []Capability
}

var (
	reading = []Capability{ListJobs, ParseJob, ReadJob, ListVolume, ReadVolume, ReadHostVolume, ReadBackup, ReadJobScaling, ListScaling, ReadScaling}
	writing = slices.Concat(reading, []Capability{SubmitJob, DispatchJob, ScaleJob, ReadLogs, ReadFS, AllocExec, AllocLifecycle, MountVolume, WriteVolume, WriteHostVolume, WriteBackup, RestoreBackup, WriteRepository})

	namespaceWords = vocabulary{
		block:     "namespace",
		shorthand: map[string][]Capability{"": nil, "deny": {deny}, "read": reading, "write": writing, "scale": {ScaleJob, ReadJobScaling, ListScaling, ReadScaling}},
		known:     slices.Concat(writing, []Capability{ReadService, AllocNodeExec, RegisterPlugin, AdoptVolume, CreateHostVolume, RegisterHostVolume, DeleteHostVolume, deny}),
		idle:      []Capability{"sentinel-override", "submit-recommendation"},
	}
	hostVolumeWords = vocabulary{
		block:     "host_volume",
		shorthand: map[string][]Capability{"": nil, "deny": {deny}, "read": {MountReadOnly}, "write": {MountReadOnly, MountReadWrite}},
		known:     []Capability{MountReadOnly, MountReadWrite, deny},
	}
	// A pool is open to jobs unless it is denied. The other words are about its description.
	nodePoolWords = vocabulary{
		block:     "node_pool",
		shorthand: map[string][]Capability{"": nil, "deny": {deny}, "read": {ReadPool}, "write": {ReadPool, WritePool, DeletePool}},
		known:     []Capability{ReadPool, WritePool, DeletePool, deny},
	}
)

// Validate checks what the tags cannot. It warns of capabilities that grant nothing here.
func (p *Rules) Validate() (warnings []string, err error) {
	if err := cmp.Or(hostVolumeWords.checkNamed(p.HostVolumes), nodePoolWords.checkNamed(p.NodePools)); err != nil {
		return nil, err
	}
	for _, rule := range p.Namespaces {
		idle, err := namespaceWords.check(rule)
		if err != nil {
			return nil, err
		}
		if rule.Variables != nil {
			if err := rule.Variables.validate(); err != nil {
				return nil, errs.Errorf(errs.Invalid, "namespace %q: %v", rule.pattern(), err)
			}
		}
		if len(idle) > 0 {
			warnings = append(warnings, "namespace \""+rule.pattern()+"\": Pannier has no use for "+strings.Join(idle, ", "))
		}
	}
	return warnings, nil
}

func (v vocabulary) checkNamed(rules []*Rule) error {
	for _, rule := range rules {
		if rule.Name == "" {
			return errs.Errorf(errs.Invalid, `a %s rule needs a name, as in %[1]s "data-*" { … }`, v.block)
		}
		if rule.Variables != nil {
			return errs.Errorf(errs.Invalid, "%s %.140q: only a namespace has variables", v.block, rule.Name)
		}
		if _, err := v.check(rule); err != nil {
			return err
		}
	}
	return nil
}

func (v vocabulary) check(rule *Rule) (idle []string, err error) {
	if err := structs.ValidateID(v.block, rule.pattern()); err != nil {
		return nil, err
	}
	if _, ok := v.shorthand[rule.Policy]; !ok {
		return nil, errs.Errorf(errs.Invalid, "%s %q: policy cannot be %.40q", v.block, rule.pattern(), rule.Policy)
	}
	for _, name := range rule.Capabilities {
		switch {
		case slices.Contains(v.idle, Capability(name)):
			idle = append(idle, name)
		case !slices.Contains(v.known, Capability(name)):
			return nil, errs.Errorf(errs.Invalid, "%s %q: capability %.40q is not one of %q", v.block, rule.pattern(), name, v.known)
		}
	}
	return idle, nil
}

func (r *Rule) pattern() string {
	if r.Name == "" {
		return structs.DefaultNamespace
	}
	return r.Name
}

func (r *Rule) denies() bool { return r.Policy == Deny || slices.Contains(r.Capabilities, Deny) }

// The capabilities on a node pool.
const (
	ReadPool   Capability = "read"
	WritePool  Capability = "write"
	DeletePool Capability = "delete"
)
