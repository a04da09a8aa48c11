// Package supervised is the agent's side of a task's supervisor, and what else
// the drivers share. It knows a supervisor only by the socket and the lock in its
// state folder, never by a recorded process ID, which another process may since have taken.
package supervised
