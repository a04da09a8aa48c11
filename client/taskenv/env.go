// Package taskenv works out a task's environment, and replaces ${…} in its settings.
//
// It is pure. A name that it does not know is left as it was written, since it
// may be meant for a shell. In a path, Task.CheckPaths then refuses it.
package taskenv

import (
	"cmp"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Facts are what an environment is made from.
type Facts struct {
	Node   *structs.Node
	Region string
	Alloc  *workload.Allocation
	Task   *workload.Task
	// AllocDir, TaskDir and SecretsDir are as the task sees them.
	AllocDir, TaskDir, SecretsDir string
	// AllocIP is empty unless the allocation has an address of its own.
	AllocIP string
	// Inherited is what the task gets of the agent's environment, as KEY=value.
	Inherited []string
	// Defaults go under the task's env block, and Templated over it.
	Defaults, Templated map[string]string
	// Assigned go over all others.
	Assigned map[string]string
}

// Env is a task's environment. It is not safe for concurrent use.
type Env struct {
	// Vars must not be changed.
	Vars   map[string]string
	node   *structs.Node
	region string
	// filledIn counts the bytes that Replace has put in.
	filledIn *int
}

// New returns the environment that follows from the facts.
func New(f Facts) Env {
	env := Env{Vars: map[string]string{}, node: f.Node, region: cmp.Or(f.Region, f.Alloc.Job.Region), filledIn: new(0)}
	for _, pair := range f.Inherited {
		key, value, _ := strings.Cut(pair, "=")
		env.Vars[key] = value
	}
	maps.Copy(env.Vars, f.Defaults)
	maps.Copy(env.Vars, f.Assigned)
	env.addIdentity(f)
	for _, port := range f.Alloc.PortsOf(f.Task.Name) {
		env.addPort(port.AssignedPort, f.AllocIP)
	}
	meta := structs.Overlay(structs.Overlay(f.Alloc.Job.Meta, f.Alloc.Group().Meta), f.Task.Meta)
	if p := f.Alloc.Job.Parameterized; p != nil {
		for _, key := range p.MetaOptional {
			env.addMeta(map[string]string{key: ""})
		}
	}
	env.addMeta(env.ReplaceAll(meta))
	if launch := f.Alloc.Job.Launch; launch != nil {
		env.add("JOB_PARENT_ID", launch.Parent)
		env.addMeta(launch.Meta)
	}
	maps.Copy(env.Vars, f.Templated)
	maps.Copy(env.Vars, env.ReplaceAll(f.Task.Env))
	maps.Copy(env.Vars, f.Templated)
	maps.Copy(env.Vars, f.Assigned)
	return env
}

// add sets one of Nomad's variables, and a twin that a shell can read if the name needs one.
func (e Env) add(name, value string) {
	e.Vars["NOMAD_"+name] = value
	e.Vars["NOMAD_"+workload.ShellName(name)] = value
}

func (e Env) addMeta(meta map[string]string) {
	for key, value := range meta {
		e.add("META_"+key, value)
		e.add("META_"+strings.ToUpper(key), value)
	}
}

func (e Env) addIdentity(f Facts) {
	a, resources := f.Alloc, f.Task.Resources
	for name, value := range map[string]string{
		"ALLOC_ID": string(a.ID), "SHORT_ALLOC_ID": a.ID.Short(), "ALLOC_NAME": a.Name(), "ALLOC_INDEX": strconv.Itoa(a.Index),
		"ALLOC_DIR": f.AllocDir, "TASK_DIR": f.TaskDir, "SECRETS_DIR": f.SecretsDir,
		"TASK_NAME": f.Task.Name, "GROUP_NAME": a.GroupName, "JOB_ID": a.JobID, "JOB_NAME": a.Job.Name,
		"NAMESPACE": a.Namespace, "DC": f.Node.Info.Datacenter, "REGION": e.region,
		"CPU_LIMIT": strconv.FormatInt(resources.MHzOn(f.Node), 10), "MEMORY_LIMIT": strconv.FormatInt(resources.MemoryMB, 10),
	} {
		e.Vars["NOMAD_"+name] = value
	}
	if cores := a.CoresOf(f.Task); cores != nil {
		e.add("CPU_CORES", drivers.CoreList(cores))
	}
	if resources.MemoryMaxMB > 0 {
		e.add("MEMORY_MAX_LIMIT", strconv.FormatInt(resources.MemoryMaxMB, 10))
	}
}

func (e Env) addPort(port workload.AssignedPort, allocIP string) {
	outside := strconv.Itoa(port.Value)
	inside, address := outside, net.JoinHostPort(port.HostIP, outside)
	if port.To > 0 {
		inside = strconv.Itoa(port.To)
	}
	for prefix, value := range map[string]string{
		"PORT_": inside, "ALLOC_PORT_": inside, "HOST_PORT_": outside,
		"IP_": port.HostIP, "HOST_IP_": port.HostIP, "ADDR_": address, "HOST_ADDR_": address,
	} {
		e.add(prefix+port.Label, value)
	}
	if allocIP != "" {
		e.add("ALLOC_IP_"+port.Label, allocIP)
		e.add("ALLOC_ADDR_"+port.Label, net.JoinHostPort(allocIP, inside))
	}
}
