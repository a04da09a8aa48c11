//go:build !linux

package restic

import "os/exec"

func runAs(cmd *exec.Cmd, _ string, c call) error { return runStarted(cmd, c) }
