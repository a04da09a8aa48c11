package testenv

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

const (
	s3Key, s3Secret = "pannier-test", "s3-secret-5d1c7a"
	s3Start         = time.Minute
)

// S3 is a real S3 server on the loopback address.
type S3 struct {
	// Env is what restic needs to log in.
	Env     map[string]string
	address string
	cmd     *exec.Cmd
}

// URL returns a bucket's, as restic spells it. restic makes the bucket.
func (s *S3) URL(bucket string) string { return "s3:http://" + s.address + "/" + bucket }

// Stop ends the server ahead of the test.
func (s *S3) Stop() {
	_ = s.cmd.Process.Kill() // it may have been stopped
	_ = s.cmd.Wait()
}

// StartS3 runs SeaweedFS until the test ends.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	program, dir := RequireProgram(t, "weed"), ShortDir(t)
	users := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, s3Key, s3Secret)
	if err := os.WriteFile(filepath.Join(dir, "users.json"), []byte(users), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-filer", "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	names := []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	ports := freePorts(t, len(names))
	for i, name := range names {
		args = append(args, "-"+name+"="+ports[i])
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	s := &S3{Env: map[string]string{"AWS_ACCESS_KEY_ID": s3Key, "AWS_SECRET_ACCESS_KEY": s3Secret}, address: "127.0.0.1:" + ports[0], cmd: exec.Command(program, args...)}
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, log, log
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for began := time.Now(); time.Since(began) < s3Start; time.Sleep(50 * time.Millisecond) {
		if reply, err := client.Get("http://" + s.address + "/status"); err == nil {
			_ = reply.Body.Close()
			return s
		}
	}
	said, _ := os.ReadFile(log.Name()) // only for the message
	t.Fatalf("SeaweedFS did not start:\n%s", said)
	return nil
}

func freePorts(t testing.TB, count int) (ports []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
