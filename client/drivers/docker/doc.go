// Package docker is the driver that runs containers.
//
// The agent checks the task against its permissions and pulls the image. The
// task's supervisor creates and starts the container, copies its output, and stops
// it when the lease expires. A container is the daemon's child, so it outlives a
// supervisor that is killed, until an agent finds that out. One with a lease has
// a guard, and does not.
package docker
