// Package sandbox moves a program into mount and PID namespaces of its own, so
// that it may mount without being root and leaves no mount or process behind,
// however it ends. Tests and the demo use it; the agent does not.
package sandbox
