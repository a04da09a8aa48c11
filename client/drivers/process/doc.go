// Package process is the drivers that run a program of the host. Under raw_exec
// it runs as it is. Under exec it has mount, PID and IPC namespaces of its own, a
// root made of read-only binds, and no privilege. Under both it gets a control
// group where the agent can make one, and dies with its supervisor.
package process
