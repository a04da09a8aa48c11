// Package renderer runs consul-template for one task, in a process of its own, so that no template can take the agent down.
//
// The process is the agent's binary, with no environment. The agent gives it whatever the cluster has, and the task's
// own files. It reads Consul and Vault itself, and has to stay only while its templates use those.
package renderer

import (
	"encoding/json"
	"time"

	"github.com/hashicorp/consul-template/dependency"

	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/structs"
)

// argument is the only one of a process that is to be a renderer.
const argument = "pannier-templates"

// Setup is what a process is first told.
type Setup struct {
	Namespace, Region string
	// Node is the one that the task runs on.
	Node dependency.Node
	// Denied are the functions that the node forbids, with * as a wildcard.
	Denied []string
	Consul outside.Consul
	// VaultToken is empty if the task has no vault block. Leases are those that an earlier process held with it.
	Vault      outside.Vault
	VaultToken string
	Leases     []Lease
}

// Source is a kind of value that the agent supplies.
type Source int

// The sources.
const (
	OneVariable Source = iota + 1
	VariablesByPrefix
	OneService
	AllServices
	TaskFile
)

// A Need names a value.
type Need struct {
	Source          Source
	Namespace, Name string
}

// Value has the field of its source, which is empty if nothing is there.
type Value struct {
	Variables []*structs.Variable
	Services  []*structs.Service
	Summaries []structs.ServiceSummary
	Text      string
	// Problem, if set, is why it cannot be had.
	Problem string
}

// Request is one template to render.
type Request struct {
	Text, LeftDelim, RightDelim string
	ErrMissingKey               bool
	Env                         map[string]string
	Values                      map[Need]Value
	// Slot tells it from the task's other templates. What an earlier request in the slot used is let go.
	Slot int
}

// Result has a Text only if nothing is Missing.
type Result struct {
	Text string
	// Inputs is a sum of the values that went into the text.
	Inputs string
	// Missing says in words what it waits for. Needs are all that it has asked the agent for.
	Missing []string
	Needs   []Need
	Failure string
	// Outside is true if any of the task's templates reads Consul or Vault.
	Outside bool
	Leases  []Lease
}

// A Lease is a secret that Vault has issued, and so would not give again. Notes hold it, so it may gain fields but never change.
type Lease struct {
	// Query is how consul-template names what was asked.
	Query string
	// One of these is set.
	Secret      json.RawMessage        `json:",omitempty"`
	Certificate *dependency.PemEncoded `json:",omitempty"`
	// ReplaceAt is when another is asked for, unless Vault renews this one.
	ReplaceAt time.Time
}

// A message comes from the process. With no result it says that something has changed in Consul or Vault.
type message struct{ Result *Result }
