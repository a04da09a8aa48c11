//go:build linux

package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// A thawer is a process that thaws a file system if the plugin dies while it is frozen, which the
// kernel does not do. It is this program, under a name that no one who kills the plugin will match.
const thawerName = "volume-thawer"

func init() {
	if len(os.Args) == 1 && os.Args[0] == thawerName {
		os.Exit(runThawer())
	}
}

func runThawer() int {
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	_, _ = os.Stdout.WriteString("\n") // if the plugin has gone, the read says so
	// The pipe ends only with the plugin's last thread, so no freeze can come after this.
	_, _ = os.Stdin.Read(make([]byte, 1))
	if _, err := thaw(os.NewFile(3, "root")); err != nil {
		return 1
	}
	return 0
}

// startThawer returns once the thawer is ready. dismiss ends it without a thaw.
func startThawer(root *os.File) (dismiss func(), err error) {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{thawerName}, Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{root}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	alive, inErr := cmd.StdinPipe()
	ready, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("start the thawer: %w", err)
	}
	dismiss = func() {
		_ = cmd.Process.Kill() // it may have been killed already
		_ = cmd.Wait()
		_ = alive.Close()
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		dismiss()
		return nil, fmt.Errorf("start the thawer: %w", err)
	}
	return dismiss, nil
}
