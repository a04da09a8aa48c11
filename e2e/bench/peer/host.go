//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/internal/sandbox"
)

// subnet exists only inside a run's network namespace, which has no other route.
const subnet = "10.77.0."

func namespaces() *syscall.SysProcAttr {
	attr := sandbox.Namespaces()
	attr.Cloneflags |= syscall.CLONE_NEWNET
	return attr
}

// prepareInit refuses to go on outside new namespaces, where it would change the machine's own network and mounts.
func prepareInit() error {
	if os.Getpid() != 1 {
		return errors.New("this part runs only in namespaces that the program has made")
	}
	return sandbox.Prepare()
}

// A host has its own address, processes and mounts, and runs one agent until the run ends.
type host struct {
	name, ip, dir string
	nodeID        string
	pid           int
}

func makeBridge() error {
	return ip("link set lo up", "link add br0 type bridge", "addr add "+subnet+"1/24 dev br0", "link set br0 up")
}

func (h *host) powerOn(binary, config string) error {
	if err := os.WriteFile(h.dir+".hcl", []byte(config), 0o644); err != nil {
		return err
	}
	log, err := os.Create(h.dir + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	init := exec.Command("/proc/self/exe", asHost, h.ip, binary, "agent", "-config", h.dir+".hcl")
	init.Stdout, init.Stderr, init.SysProcAttr = log, log, namespaces()
	plugged, err := init.StdinPipe()
	if err == nil {
		err = init.Start()
	}
	if err != nil {
		return err
	}
	h.pid = init.Process.Pid
	cable := fmt.Sprintf("link add v%s type veth peer name eth0 netns %d", h.name, h.pid)
	return errors.Join(ip(cable, "link set v"+h.name+" master br0 up"), plugged.Close())
}

// playHost is a host's init. Its arguments are its address and the agent's command line.
func playHost(args []string) error {
	if err := prepareInit(); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil { // closed once eth0 exists
		return err
	}
	if err := ip("link set lo up", "addr add "+args[0]+"/24 dev eth0", "link set eth0 up"); err != nil {
		return err
	}
	agent := exec.Command(args[1], args[2:]...)
	agent.Stdout, agent.Stderr = os.Stdout, os.Stderr
	if err := agent.Start(); err != nil {
		return err
	}
	for {
		if pid, _ := syscall.Wait4(-1, nil, 0, nil); pid == agent.Process.Pid {
			return errors.New("the agent has exited")
		}
	}
}

// memoryMB is the proportional memory of the agent and all that it runs, less the tasks themselves.
func (h *host) memoryMB() (total float64) {
	init := fmt.Sprint("/proc/", h.pid)
	network, _ := os.Readlink(init + "/ns/net")
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range processes { // one that has exited reads as empty
		ns, _ := os.Readlink(proc + "/ns/net")
		program, _ := os.Readlink(proc + "/exe")
		if ns != network || proc == init || filepath.Base(program) == "worker" {
			continue
		}
		rollup, _ := os.ReadFile(proc + "/smaps_rollup")
		_, pss, _ := strings.Cut(string(rollup), "\nPss:")
		var kB float64
		if _, err := fmt.Sscan(pss, &kB); err == nil {
			total += kB / 1024
		}
	}
	return total
}

func ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}
