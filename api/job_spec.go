package api

import "time"

// Job is a job as users submit it and read it back. In it and the types below
// it, nil and empty text mean "use the default".
//
// A field is the one declaration of its key. It is copied to and from the field
// of the same name in structs/workload, unless its tags say otherwise:
//
//	hcl:"key"       its key in a job file, or "-"; parse/conf has the options, and oneof
//	stored:"A.B"    the stored field; "." stores a block's keys in the parent's struct
//	default:"5s"    its value if it is not given; for a key that is not stored, what replies show
//	unset:"0"       values that count as not given
//	refused:"why"   not stored; any value but the default is an error, with this advice
//	ignored:"why"   the same, with a warning; never for a key that protects data or limits access
//	except:"a b"    more values that are neither refused nor warned of
//	only:"a b"      the only values that are; the key is still stored
//	convert:"…"     custom     package convert has code for it
//	                inherited  only the blocks below it store it
//	                output     the server sets it, and it is never read
//	                unused     not stored, and accepted without a word
//	                omitempty  replies leave it out while nothing in it is set
//	                title      messages call the block by this key's value
type Job struct {
	ID          *string           `hcl:"id,label"`
	Name        *string           `hcl:"name"`
	Region      *string           `hcl:"region" default:"global"`
	Namespace   *string           `hcl:"namespace" default:"default"`
	Type        *string           `hcl:"type" oneof:"service batch system sysbatch" default:"service"`
	Priority    *int              `hcl:"priority" default:"50" unset:"0"`
	AllAtOnce   *bool             `hcl:"all_at_once" default:"false" ignored:""`
	NodePool    *string           `hcl:"node_pool" default:"default"`
	Datacenters []string          `hcl:"datacenters" default:"*"`
	Constraints []*Constraint     `hcl:"constraint"`
	Affinities  []*Affinity       `hcl:"affinity"`
	Spreads     []*Spread         `hcl:"spread"`
	TaskGroups  []*TaskGroup      `hcl:"group" convert:"custom"`
	Update      *UpdateStrategy   `hcl:"update" convert:"custom"`
	Reschedule  *ReschedulePolicy `hcl:"reschedule" convert:"custom"`
	Migrate     *MigrateStrategy  `hcl:"migrate" convert:"custom"`
	Meta        map[string]string `hcl:"meta"`
	Vault       *Vault            `hcl:"vault" json:",omitempty" convert:"custom,inherited"`

	Periodic         *PeriodicConfig         `hcl:"periodic"`
	ParameterizedJob *ParameterizedJobConfig `hcl:"parameterized" stored:"Parameterized"`

	Multiregion *Unsupported `hcl:"multiregion" refused:""`
	UI          *Unsupported `hcl:"ui" ignored:""`

	Stop *bool `hcl:"-"`

	ParentID                 *string `convert:"output"`
	Dispatched               bool    `convert:"output"`
	Payload                  []byte  `convert:"output"`
	DispatchIdempotencyToken *string `convert:"output"`
	Status                   *string `convert:"output"`
	StatusDescription        *string `convert:"output"`
	Stable                   *bool   `convert:"output"`
	Version                  *uint64 `convert:"output"`
	SubmitTime               *int64  `convert:"output"`
	CreateIndex              *uint64 `convert:"output"`
	ModifyIndex              *uint64 `convert:"output"`
	JobModifyIndex           *uint64 `convert:"output" stored:"ModifyIndex"`
}

// PeriodicConfig has a job launched on a schedule.
type PeriodicConfig struct {
	Enabled         *bool    `hcl:"enabled" default:"true"`
	Spec            *string  `hcl:"cron" stored:"Cron"`
	Specs           []string `hcl:"crons" stored:"Crons"`
	TimeZone        *string  `hcl:"time_zone" default:"UTC"`
	ProhibitOverlap *bool    `hcl:"prohibit_overlap"`
	SpecType        *string  `hcl:"-" convert:"unused" default:"cron"`
}

// ParameterizedJobConfig has a job launched whenever it is dispatched.
type ParameterizedJobConfig struct {
	Payload      string   `hcl:"payload" oneof:"optional required forbidden" default:"optional"`
	MetaRequired []string `hcl:"meta_required"`
	MetaOptional []string `hcl:"meta_optional"`
}

// Unsupported stands for a block of Nomad's that Pannier lacks. Only its
// presence is kept, so that it can be refused or warned about.
type Unsupported struct {
	_ struct{} `hcl:",remain"`
}

// Constraint limits the nodes that may run a job, group or task.
type Constraint struct {
	LTarget string `hcl:"attribute" stored:"Attribute"`
	RTarget string `hcl:"value" stored:"Value"`
	Operand string `hcl:"operator" stored:"Operator" default:"="`
}

// Affinity is a preference for some nodes or, with a negative weight, against them.
type Affinity struct {
	LTarget string `hcl:"attribute" stored:"Constraint.Attribute"`
	RTarget string `hcl:"value" stored:"Constraint.Value"`
	Operand string `hcl:"operator" stored:"Constraint.Operator" default:"="`
	Weight  *int8  `hcl:"weight,signed" default:"50"`
}

// Spread shares a group's allocations out among the values of a node attribute.
type Spread struct {
	Attribute    string          `hcl:"attribute"`
	Weight       *int8           `hcl:"weight" default:"50"`
	SpreadTarget []*SpreadTarget `hcl:"target" stored:"Targets"`
}

// SpreadTarget is the share of one value.
type SpreadTarget struct {
	Value   string `hcl:"value,label"`
	Percent int    `hcl:"percent"`
}

// UpdateStrategy paces a rolling update.
type UpdateStrategy struct {
	MaxParallel      *int           `hcl:"max_parallel" default:"1"`
	HealthCheck      *string        `hcl:"health_check" oneof:"checks task_states manual"`
	MinHealthyTime   *time.Duration `hcl:"min_healthy_time" default:"10s"`
	HealthyDeadline  *time.Duration `hcl:"healthy_deadline" default:"5m" unset:"0s"`
	ProgressDeadline *time.Duration `hcl:"progress_deadline"`
	Stagger          *time.Duration `hcl:"stagger"`
	Canary           *int           `hcl:"canary"`
	AutoRevert       *bool          `hcl:"auto_revert"`
	AutoPromote      *bool          `hcl:"auto_promote"`
	RevertData       *bool          `hcl:"revert_data" json:",omitempty" convert:"omitempty"`
}

// MigrateStrategy paces the move off a draining node.
type MigrateStrategy struct {
	MaxParallel     *int           `hcl:"max_parallel" default:"1"`
	HealthCheck     *string        `hcl:"health_check" oneof:"checks task_states"`
	MinHealthyTime  *time.Duration `hcl:"min_healthy_time" default:"10s"`
	HealthyDeadline *time.Duration `hcl:"healthy_deadline" default:"5m" unset:"0s"`
}

// ReschedulePolicy says when a failed allocation is replaced. Its defaults depend on the job's type.
type ReschedulePolicy struct {
	Attempts      *int           `hcl:"attempts"`
	Interval      *time.Duration `hcl:"interval"`
	Delay         *time.Duration `hcl:"delay"`
	DelayFunction *string        `hcl:"delay_function" oneof:"constant exponential fibonacci"`
	MaxDelay      *time.Duration `hcl:"max_delay"`
	Unlimited     *bool          `hcl:"unlimited"`
}

// RestartPolicy says when a failed task is started again on its node.
type RestartPolicy struct {
	Attempts        *int           `hcl:"attempts" default:"2"`
	Interval        *time.Duration `hcl:"interval" default:"30m"`
	Delay           *time.Duration `hcl:"delay" default:"15s"`
	Mode            *string        `hcl:"mode" oneof:"fail delay" default:"fail"`
	RenderTemplates *bool          `hcl:"render_templates" convert:"unused" default:"false"`
}
