// Worker is the task that the end-to-end tests run. It is small and static, so
// it starts fast in a root that holds nothing else.
//
//	worker write JOURNAL…   append to each file until stopped; they must exist
//	worker keep JOURNAL…    the same, but make the files, and sync each line
//	worker relay SOCKET     serve CSI_ENDPOINT by passing it through to SOCKET
//	worker put FILE TEXT    write the text at the start of a file or device
//	worker fill FILE BYTES  make a file that takes up that much room
//	worker get FILE         print a file's or device's first line
//	worker space PATH       print the free bytes there when they change, until stopped
//	worker idle             do nothing until stopped
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const beat = 50 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	is := func(verb string, count int) bool { return len(args) > count && args[0] == verb }
	switch {
	case is("write", 1):
		return write(ctx, args[1:], 0)
	case is("keep", 1):
		return write(ctx, args[1:], os.O_CREATE|os.O_SYNC)
	case is("relay", 1):
		return relay(ctx, args[1])
	case is("put", 2):
		return os.WriteFile(args[1], []byte(args[2]+"\n"), 0o644)
	case is("fill", 2):
		return fill(args[1], args[2])
	case is("get", 1):
		return get(args[1])
	case is("space", 1):
		return space(ctx, args[1])
	case is("serve", 1):
		return serve(ctx, args[1])
	case is("resolve", 2):
		return resolve(ctx, args[1], args[2])
	case is("idle", 0):
		<-ctx.Done()
		return nil
	}
	return fmt.Errorf("unknown command %q", args)
}

func fill(path, bytes string) error {
	size, err := strconv.ParseInt(bytes, 10, 64)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	// Each piece is synced, as cached writes count towards the task's memory.
	for piece := make([]byte, 8<<20); size > 0 && err == nil; size -= int64(len(piece)) {
		_, err = file.Write(piece[:min(size, int64(len(piece)))])
		err = cmp.Or(err, file.Sync())
	}
	return cmp.Or(err, file.Close())
}

// repeat runs step at once, at each beat, and a last time when ctx ends.
func repeat(ctx context.Context, step func() error) error {
	for ticks := time.Tick(beat); ; {
		if err := step(); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return step()
		}
	}
}

func write(ctx context.Context, paths []string, flags int) error {
	var journals []io.Writer
	for _, path := range paths {
		journal, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY|flags, 0o644)
		if err != nil {
			return err
		}
		defer journal.Close()
		journals = append(journals, journal)
	}
	process, all := time.Now().UnixNano(), io.MultiWriter(journals...)
	return repeat(ctx, func() error {
		_, err := fmt.Fprintln(all, process, os.Getenv("NOMAD_ALLOC_ID"), cmp.Or(os.Getenv("NODE"), "?"), time.Now().UnixNano())
		return err
	})
}

func get(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	line, err := bufio.NewReader(file).ReadString('\n')
	fmt.Print(line)
	return err
}

func space(ctx context.Context, path string) error {
	var last uint64
	return repeat(ctx, func() error {
		var fs syscall.Statfs_t
		err := syscall.Statfs(path, &fs)
		if free := fs.Bavail * uint64(fs.Bsize); err == nil && free != last {
			last = free
			fmt.Println(free)
		}
		return err
	})
}

func relay(ctx context.Context, socket string) error {
	endpoint := strings.TrimPrefix(os.Getenv("CSI_ENDPOINT"), "unix://")
	_ = os.Remove(endpoint) // left by an earlier run, if any
	listener, err := net.Listen("unix", endpoint)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	copyThenClose := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end closing is the normal way out
		_ = to.Close()
	}
	for {
		near, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		far, err := net.Dial("unix", socket)
		if err != nil {
			_ = near.Close() // to the agent, the plugin is down
			continue
		}
		go copyThenClose(near, far)
		go copyThenClose(far, near)
	}
}
