package api

import "time"

// Job is a job as users submit it and read it back. In it and the types below
// it, nil means "use the default". The hcl tags give each field's key in a job
// file, and the oneof tags the words that it may hold.
type Job struct {
	ID          *string           `hcl:"id,label"`
	Name        *string           `hcl:"name"`
	Region      *string           `hcl:"region"`
	Namespace   *string           `hcl:"namespace"`
	Type        *string           `hcl:"type" oneof:"service batch system sysbatch"`
	Priority    *int              `hcl:"priority"`
	AllAtOnce   *bool             `hcl:"all_at_once"`
	NodePool    *string           `hcl:"node_pool"`
	Datacenters []string          `hcl:"datacenters"`
	Constraints []*Constraint     `hcl:"constraint"`
	Affinities  []*Affinity       `hcl:"affinity"`
	TaskGroups  []*TaskGroup      `hcl:"group"`
	Update      *UpdateStrategy   `hcl:"update"`
	Reschedule  *ReschedulePolicy `hcl:"reschedule"`
	Migrate     *MigrateStrategy  `hcl:"migrate"`
	Meta        map[string]string `hcl:"meta"`

	Spreads          []*Unsupported `hcl:"spread"`
	Periodic         *Unsupported   `hcl:"periodic"`
	ParameterizedJob *Unsupported   `hcl:"parameterized"`
	Multiregion      *Unsupported   `hcl:"multiregion"`
	UI               *Unsupported   `hcl:"ui"`
	Vault            *Unsupported   `hcl:"vault" json:",omitempty"`

	// The server sets the rest.
	Stop              *bool
	ParentID          *string
	Status            *string
	StatusDescription *string
	Stable            *bool
	Version           *uint64
	SubmitTime        *int64
	CreateIndex       *uint64
	ModifyIndex       *uint64
	JobModifyIndex    *uint64
}

// Unsupported stands for a block of Nomad's that Pannier lacks. Only its
// presence is kept, so that it can be refused or warned about.
type Unsupported struct {
	_ struct{} `hcl:",remain"`
}

// Constraint limits the nodes that may run a job, group or task.
type Constraint struct {
	LTarget string `hcl:"attribute"`
	RTarget string `hcl:"value"`
	Operand string `hcl:"operator"`
}

// Affinity is a preference for some nodes or, with a negative weight, against them.
type Affinity struct {
	LTarget string `hcl:"attribute"`
	RTarget string `hcl:"value"`
	Operand string `hcl:"operator"`
	Weight  *int8  `hcl:"weight,signed"`
}

// UpdateStrategy paces a rolling update.
type UpdateStrategy struct {
	MaxParallel      *int           `hcl:"max_parallel"`
	HealthCheck      *string        `hcl:"health_check" oneof:"checks task_states manual"`
	MinHealthyTime   *time.Duration `hcl:"min_healthy_time"`
	HealthyDeadline  *time.Duration `hcl:"healthy_deadline"`
	ProgressDeadline *time.Duration `hcl:"progress_deadline"`
	Stagger          *time.Duration `hcl:"stagger"`
	Canary           *int           `hcl:"canary"`
	AutoRevert       *bool          `hcl:"auto_revert"`
	AutoPromote      *bool          `hcl:"auto_promote"`
}

// MigrateStrategy paces the move off a draining node.
type MigrateStrategy struct {
	MaxParallel     *int           `hcl:"max_parallel"`
	HealthCheck     *string        `hcl:"health_check" oneof:"checks task_states"`
	MinHealthyTime  *time.Duration `hcl:"min_healthy_time"`
	HealthyDeadline *time.Duration `hcl:"healthy_deadline"`
}

// ReschedulePolicy says when a failed allocation is replaced.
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
	Attempts        *int           `hcl:"attempts"`
	Interval        *time.Duration `hcl:"interval"`
	Delay           *time.Duration `hcl:"delay"`
	Mode            *string        `hcl:"mode" oneof:"fail delay"`
	RenderTemplates *bool          `hcl:"render_templates"`
}
