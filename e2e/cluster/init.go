//go:build linux

package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/internal/sandbox"
)

const (
	hostArgument = "@host"
	answerFD     = 3
)

// An order asks a host's init to start a program, or to signal a process.
type order struct {
	Start, Env []string
	PID        int
	Signal     syscall.Signal
}

type answer struct {
	PID   int
	Error string
}

// RunIfHost never returns if this process was started as a host's init.
func RunIfHost() {
	if len(os.Args) != 3 || os.Args[1] != hostArgument {
		return
	}
	if err := runInit(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "host:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runInit obeys orders until the program that gives them is gone.
func runInit(bootIDFile string) error {
	if err := errors.Join(sandbox.Prepare(), newBootID(bootIDFile), hideFirmware()); err != nil {
		return err
	}
	var forking sync.Mutex // a failed start reaps its own child
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			forking.Lock()
			for pid := 1; pid > 0; {
				pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			}
			forking.Unlock()
		}
	}()

	syscall.CloseOnExec(answerFD)
	orders, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(answerFD, "answers"))
	for {
		var next order
		if orders.Decode(&next) != nil {
			return nil
		}
		forking.Lock()
		reply := next.obey()
		forking.Unlock()
		if err := answers.Encode(reply); err != nil {
			return err
		}
	}
}

func (o order) obey() (reply answer) {
	var err error
	if len(o.Start) > 0 {
		reply.PID, err = start(o.Start, o.Env)
	} else {
		err = syscall.Kill(o.PID, o.Signal)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	return reply
}

func start(command, env []string) (int, error) {
	noInput, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer noInput.Close()
	files := []uintptr{noInput.Fd(), os.Stdout.Fd(), os.Stderr.Fd()}
	return syscall.ForkExec(command[0], command, &syscall.ProcAttr{Env: append(env, os.Environ()...), Files: files})
}

func newBootID(file string) error {
	if err := os.WriteFile(file, []byte(uuid.NewString()+"\n"), 0o644); err != nil {
		return err
	}
	return syscall.Mount(file, "/proc/sys/kernel/random/boot_id", "", syscall.MS_BIND, "")
}

// hideFirmware keeps the real machine's UUID from the hosts, which would all share it, and from recordings, which move.
func hideFirmware() error {
	const uuidFile = "/sys/class/dmi/id/product_uuid"
	if _, err := os.Stat(uuidFile); err != nil {
		return nil // many machines have none
	}
	return syscall.Mount(os.DevNull, uuidFile, "", syscall.MS_BIND, "")
}
