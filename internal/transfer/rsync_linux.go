package transfer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/internal/meter"
	"github.com/pannier-io/pannier/structs/errs"
)

// pipeArgument makes this program the receiver's rsync's remote shell. The socket follows, then VOLUME-SCAN for a host, then rsync's command.
const pipeArgument = "pannier-rsync-pipe"

// These are exit statuses of rsync.
const rsyncUnsupported, rsyncFileError, rsyncPartial, rsyncVanished = 4, 11, 23, 24

// sharedFlags are what both ends have to agree on. The sender takes none from the receiver.
var sharedFlags = []string{"--archive", "--hard-links", "--acls", "--xattrs", "--numeric-ids", "--inplace"}

func rsyncCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.WaitDelay, cmd.SysProcAttr = []string{"LC_ALL=C"}, time.Second, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// capabilitiesFlag ends the short flags that rsync gives its other end.
var capabilitiesFlag = regexp.MustCompile(`^-[a-zA-Z]*?e([0-9]*\.[0-9]*[a-zA-Z]*)$`)

func (s *source) serveRsync(ctx context.Context, conn *net.UnixConn, capabilities string) error {
	flag := "-e" + capabilities
	if !capabilitiesFlag.MatchString(flag) {
		return fmt.Errorf("the receiver's rsync has the unknown capabilities %.40q", capabilities)
	}
	stream, err := conn.File()
	if err != nil {
		return err
	}
	defer stream.Close()
	cmd := rsyncCommand(ctx, s.Rsync, slices.Concat([]string{"--server", "--sender", flag}, sharedFlags, []string{".", s.pending.root + "/"})...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stream, stream, s.Log.Writer()
	return cmd.Run()
}

func init() {
	if len(os.Args) < 4 || os.Args[1] != pipeArgument {
		return
	}
	if err := pipe(os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// pipe joins its standard streams to the sender's rsync. The process's end is that of its goroutine.
func pipe(socket, host string, command []string) error {
	r := request{Step: stepFiles}
	if _, err := fmt.Sscanf(host, "%d-%d", &r.Volume, &r.Scan); err != nil {
		return err
	}
	for _, arg := range command {
		if match := capabilitiesFlag.FindStringSubmatch(arg); match != nil {
			r.Capabilities = match[1]
		}
	}
	c, err := ask(context.Background(), socket, r)
	if err == nil {
		_, err = c.next()
	}
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(c.conn, os.Stdin) // rsync reports what it misses
		c.close()
	}()
	_, _ = io.Copy(os.Stdout, c.conn)
	return nil
}

// runRsync makes and deletes files, and in the last round gives the others their owners, modes and attributes. It counts what it has gone through in the gauge.
func (t *target) runRsync(ctx context.Context, p plan, last bool, g *meter.Gauge) error {
	// What has gone may be taking the room of what is new, and so is deleted first.
	args := slices.Concat(sharedFlags, []string{
		"--delete-before", "--info=progress2", "--no-human-readable", fmt.Sprintf("--rsh=/proc/%d/exe %s %s", os.Getpid(), pipeArgument, t.Socket), "--filter=-x security.selinux",
	})
	for _, own := range ownAttributes {
		args = append(args, "--filter=-x "+own+"*")
	}
	if p.Sparse {
		args = append(args, "--sparse") // which writes a kibibyte at a time
	}
	if !last {
		args = append(args, "--ignore-existing") // a file that has changed again is for the next round
	}
	var said complaints
	// The sender chooses the path. This one only has to end in a slash.
	cmd := rsyncCommand(ctx, t.Rsync, append(args, fmt.Sprintf("%d-%d:volume/", t.index, p.Scan), t.Path+"/")...)
	cmd.Stderr = io.MultiWriter(&said, t.Log.Writer())
	progress, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return errs.Failed(errs.ReasonNoRsync, "rsync cannot be run: %v", err)
	}
	followProgress(progress, g)
	err = cmd.Wait()
	switch status := cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil, status == rsyncVanished && !last:
		return nil
	case said.full:
		return t.tooSmall(errors.New(said.String()))
	case status == rsyncFileError, status == rsyncUnsupported:
		return errs.Failed("", "rsync cannot copy volume %q: %s", t.Name, &said)
	case status == rsyncPartial, status == rsyncVanished:
		return errs.Errorf(errs.Stale, "some of volume %q could not be copied: %s", t.Name, &said)
	}
	return linkError(fmt.Errorf("rsync ended with %w: %s", err, &said))
}

// followProgress reads rsync's reports, each of which begins with a count of bytes and ends with a carriage return.
func followProgress(reports io.Reader, g *meter.Gauge) {
	for in := bufio.NewReader(reports); ; {
		report, err := in.ReadString('\r')
		count, _, _ := strings.Cut(strings.TrimSpace(report), " ")
		if done, err := strconv.ParseInt(count, 10, 64); err == nil {
			g.Done.Store(done)
		}
		if err != nil {
			return
		}
	}
}

// complaints keep the start of what rsync complains of, which is the cause.
type complaints struct {
	text []byte
	// full is true if it has said that there is no room. It has only words for that.
	full bool
}

func (c *complaints) Write(data []byte) (int, error) {
	c.full = c.full || bytes.Contains(data, []byte("No space left on device (28)")) || bytes.Contains(data, []byte("quota exceeded (122)"))
	c.text = append(c.text, data[:min(len(data), max(400-len(c.text), 0))]...)
	return len(data), nil
}

func (c *complaints) String() string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(c.text), "?")), " ")
}
