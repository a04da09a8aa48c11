package supervised

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/netns"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

// Options are what a driver decides about a supervisor.
type Options struct {
	Role supervisor.Role
	// Workload is sent as JSON.
	Workload any
	// Guard is the role of a process that runs the supervisor. A task with a lease needs one.
	Guard supervisor.Role
	// ForGuard is sent to it as JSON.
	ForGuard any
	// Sandboxed gives the supervisor, and so the task, mount, PID and IPC namespaces.
	Sandboxed bool
	// OwnHostname adds a namespace for that. Network, if set, is the path of the network namespace to start in.
	OwnHostname bool
	Network     string
	// KillSignal applies if the task names none.
	KillSignal syscall.Signal
}

// Spawn starts a supervisor in a state folder that holds no run, and returns when
// it is ready to launch.
func Spawn(ctx context.Context, spec *drivers.TaskSpec, options Options) (*Run, error) {
	setup, err := newSetup(spec, options)
	if err != nil {
		return nil, err
	}
	r := At(spec.StateDir)
	if err := r.startSupervisor(spec, options); err != nil {
		return nil, fmt.Errorf("start the task's supervisor: %w", err)
	}
	if err := r.order(ctx, setup, nil); err != nil {
		return nil, r.Abandon(ctx, err)
	}
	return r, nil
}

func newSetup(spec *drivers.TaskSpec, options Options) (setup supervisor.Setup, err error) {
	setup = supervisor.Setup{
		StateDir:    spec.StateDir,
		Task:        spec.Name,
		LogDir:      spec.Logs.Dir,
		Rotation:    logs.Rotation{MaxFiles: spec.Logs.MaxFiles, MaxFileSize: int64(spec.Logs.MaxFileSizeMB) << 20},
		KillSignal:  options.KillSignal,
		KillTimeout: spec.KillTimeout,
		Leased:      spec.Leased,
		Order:       supervisor.StopOrder(spec.LeaseOrder),
		Confined:    options.Sandboxed,
	}
	if spec.KillSignal != "" {
		if setup.KillSignal, err = ParseSignal(spec.KillSignal); err != nil {
			return setup, err
		}
	}
	setup.Workload, err = json.Marshal(options.Workload)
	return setup, err
}

// ParseSignal reads a name such as "SIGHUP" or "hup".
func ParseSignal(name string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 {
		return 0, errs.Errorf(errs.Invalid, "unknown signal %q", name)
	}
	return signal, nil
}

func (r *Run) startSupervisor(spec *drivers.TaskSpec, options Options) error {
	role, attr, err := firstProcess(spec, options)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	// In the order of the supervisor's file descriptors.
	var files []*os.File
	defer func() { CloseAll(files) }()
	for _, open := range []func() (*os.File, error){
		func() (*os.File, error) { return os.Open(os.DevNull) },
		r.openCrashLog, r.openCrashLog, r.connect, r.listen, r.lock,
	} {
		file, err := open()
		if err != nil {
			r.hangUp()
			return err
		}
		files = append(files, file)
	}
	attr.Files = files
	err = netns.Within(options.Network, func() (err error) {
		r.child, err = os.StartProcess("/proc/self/exe", []string{supervisor.Program, string(role), spec.AllocID + "/" + spec.Name}, attr)
		return err
	})
	if err != nil {
		r.hangUp()
	}
	return err
}

// firstProcess describes the agent's child: the guard if there is one, or else the supervisor.
func firstProcess(spec *drivers.TaskSpec, options Options) (supervisor.Role, *os.ProcAttr, error) {
	// A session of its own keeps the terminal's Ctrl-C from it. With a lower GOGC its start
	// would set off a collection, which takes more memory than it frees.
	attr := &os.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=2", "GOGC=50"}, Sys: &syscall.SysProcAttr{Setsid: true}}
	guard := supervisor.GuardConfig{Role: options.Role, StateDir: spec.StateDir, Leased: spec.Leased}
	if options.Sandboxed {
		guard.Namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	}
	if options.OwnHostname {
		guard.Namespaces |= unix.CLONE_NEWUTS
	}
	if options.Guard == "" {
		attr.Sys.Cloneflags = guard.Namespaces
		return options.Role, attr, nil
	}
	for _, mount := range spec.Mounts {
		guard.Volumes = append(guard.Volumes, mount.Source)
	}
	var err error
	if guard.Driver, err = json.Marshal(options.ForGuard); err != nil {
		return "", nil, err
	}
	encoded, err := json.Marshal(guard)
	attr.Env = append(attr.Env, supervisor.GuardVariable+"="+string(encoded))
	return options.Guard, attr, err
}

// CloseAll closes files that were only opened to be passed on.
func CloseAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func (r *Run) openCrashLog() (*os.File, error) {
	return os.OpenFile(r.path(crashFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// connect sets r.setupConn and returns the supervisor's end.
func (r *Run) connect() (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "setup"), os.NewFile(uintptr(pair[1]), "setup")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	r.setupConn = conn.(*net.UnixConn)
	return theirs, nil
}

// listen makes the control socket here, so that it exists as soon as the supervisor does.
func (r *Run) listen() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	listener := os.NewFile(uintptr(fd), socketFile)
	err = r.withSocketPath(func(path string) error {
		if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
			return &os.PathError{Op: "bind", Path: r.path(socketFile), Err: err}
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// withSocketPath names the socket by way of its open folder, since the path of a
// socket ends at 108 bytes and a data folder's need not.
func (r *Run) withSocketPath(use func(path string) error) error {
	dir, err := os.Open(r.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile))
}

func (r *Run) lock() (*os.File, error) {
	file, err := os.OpenFile(r.path(lockFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
	}
	return file, nil
}

// order sends a Setup or a Launch.
func (r *Run) order(ctx context.Context, message any, files []*os.File) error {
	defer r.wakeIfSlow()()
	reply, err := exchange(ctx, r.setupConn, message, files)
	if err != nil {
		crash, _ := os.ReadFile(r.path(crashFile))
		return fmt.Errorf("the task's supervisor did not answer: %w %.500s", err, crash)
	}
	return errorOf(reply)
}

func (r *Run) hangUp() {
	if r.setupConn != nil {
		_ = r.setupConn.Close() // perhaps not for the first time
	}
}

func exchange(ctx context.Context, conn *net.UnixConn, message any, files []*os.File) (reply supervisor.Reply, err error) {
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	if err = send(conn, message, files); err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return reply, err
}

func send(conn *net.UnixConn, message any, files []*os.File) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	sent, _, err := conn.WriteMsgUnix(data, rights, nil)
	if err == nil && sent < len(data) {
		_, err = conn.Write(data[sent:])
	}
	return err
}

func errorOf(reply supervisor.Reply) error {
	switch {
	case reply.LeaseExpired:
		return drivers.ErrLeaseExpired
	case reply.Error != "":
		return errors.New(reply.Error)
	}
	return nil
}
