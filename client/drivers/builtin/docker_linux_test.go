package builtin

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/testenv"
)

// testImage is all but empty: a container borrows the host's programs.
const testImage = "pannier-driver-test:1"

var importOnce = map[string]*sync.Once{"docker": {}, "podman": {}}

// daemon returns the agent's settings for the fixture's driver.
func (f *fixture) daemon() *drivers.DockerConfig {
	if f.name == "podman" {
		return &f.agent.Podman
	}
	return &f.agent.Docker
}

func (f *fixture) useDocker() {
	*f.daemon() = drivers.DockerConfig{Endpoint: testenv.RequireDaemon(f, f.name), VolumesEnabled: true}
	testenv.RequireRoot(f)
	var volumes []string
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			volumes = append(volumes, dir+":"+dir+":ro")
		}
	}
	f.config["image"], f.config["volumes"], f.config["network_mode"] = testImage, volumes, "none"
	importOnce[f.name].Do(func() { f.importImage(testImage, layerWith(f, "imported")) })
}

// importImage takes lines of a Dockerfile.
func (f *fixture) importImage(name string, layer []byte, lines ...string) {
	source := client.ImageImportSource{Source: bytes.NewReader(layer), SourceName: "-"}
	result, err := f.dockerAPI().ImageImport(f.Context(), source, name, client.ImageImportOptions{Changes: lines})
	must.NoError(f, err)
	defer result.Close()
	_, err = io.Copy(io.Discard, result)
	must.NoError(f, err)
}

func (f *fixture) dockerAPI() *client.Client {
	api, err := client.New(client.WithHost(testenv.RequireDaemon(f, f.name)))
	must.NoError(f, err)
	f.Cleanup(func() { _ = api.Close() })
	return api
}

// awaitDockerEvent returns once the daemon has recorded the action for the task's container.
func (f *fixture) awaitDockerEvent(action events.Action) {
	ctx, cancel := context.WithTimeout(f.Context(), 30*time.Second)
	defer cancel()
	filters := client.Filters{}.Add("event", string(action)).Add("label", "io.pannier.alloc_id="+f.spec.AllocID)
	stream := f.dockerAPI().Events(ctx, client.EventsListOptions{Since: "1", Filters: filters})
	select {
	case <-stream.Messages:
	case err := <-stream.Err:
		must.NoError(f, err)
	}
}

// layerWith returns a tar archive of one file, /origin.
func layerWith(t testing.TB, content string) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must.NoError(t, archive.WriteHeader(&tar.Header{Name: "origin", Mode: 0o644, Size: int64(len(content))}))
	_, err := archive.Write([]byte(content))
	must.NoError(t, err)
	must.NoError(t, archive.Close())
	return layer.Bytes()
}

// serveRegistry serves one image, under any name, to the user "me" with the password "secret".
func serveRegistry(t testing.TB, content string) *httptest.Server {
	digest := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	layer := layerWith(t, content)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write(layer)
	must.NoError(t, err)
	must.NoError(t, zipper.Close())
	config := fmt.Appendf(nil, `{"os":"linux","architecture":%q,"config":{"StopSignal":"SIGUSR2"},"rootfs":{"type":"layers","diff_ids":[%q]}}`, runtime.GOARCH, digest(layer))
	const manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,
		"config":{"mediaType":"application/vnd.docker.container.image.v1+json","size":%d,"digest":%q},
		"layers":[{"mediaType":"application/vnd.docker.image.rootfs.diff.tar.gzip","size":%d,"digest":%q}]}`,
		manifestType, len(config), digest(config), zipped.Len(), digest(zipped.Bytes()))
	blobs := map[string][]byte{digest(config): config, digest(zipped.Bytes()): zipped.Bytes()}

	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if strings.Contains(r.URL.Path, "/manifests/") {
			w.Header().Set("Content-Type", manifestType)
			w.Header().Set("Docker-Content-Digest", digest(manifest))
			_, _ = w.Write(manifest)
		} else {
			_, _ = w.Write(blobs[filepath.Base(r.URL.Path)])
		}
	}))
	t.Cleanup(registry.Close)
	return registry
}

func TestImagePull(t *testing.T) {
	eachOf(t, func(f *fixture) {
		content := rand.Text()
		registry := serveRegistry(f, content)
		image, api := registry.Listener.Addr().String()+"/app:latest", f.dockerAPI()
		f.Cleanup(func() { _, _ = api.ImageRemove(context.Background(), image, client.ImageRemoveOptions{}) })
		var progress string
		f.config["image"], f.spec.KillSignal = image, ""
		f.spec.Progress = func(message string) { progress += message + "\n" }

		_, err := f.tryPrepare("true")
		must.ErrorContains(f, err, "pull image "+image)

		f.config["auth"] = []map[string]string{{"username": "me", "password": "secret"}}
		task := f.start(`trap 'exit 6' USR2; cat /origin; ` + forever)
		f.awaitOutput(content)
		must.StrContains(f, progress, "Pulled 1 of 1 layers")
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 6, f.wait(task).Code, must.Sprint("the image's stop signal"))

		registry.Close()
		f.prepare("true")
		must.StrContains(f, progress, "Using this node's copy")
		f.config["force_pull"] = true
		_, err = f.tryPrepare("true")
		must.ErrorContains(f, err, "pull image "+image)
		f.spec.Fetched = true
		f.prepare("true")
	}, "docker")
}

// proxyDaemon puts a server between the driver and the daemon. It passes on the
// requests that intercept leaves, and cut breaks the connections that are open.
func (f *fixture) proxyDaemon(intercept func(http.ResponseWriter, *http.Request) bool) (cut func()) {
	socket := strings.TrimPrefix(f.agent.Docker.Endpoint, "unix://")
	var open sync.Map
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			open.Store(conn, true)
		}
		return conn, err
	}}
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1,
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	cut = func() {
		for conn := range open.Range {
			_ = conn.(net.Conn).Close()
		}
	}
	f.Cleanup(func() { cut(); server.Close() })
	f.agent.Docker.Endpoint = "tcp://" + server.Listener.Addr().String()
	return cut
}

// Not every machine can start a privileged container, so this looks at the request.
func TestPrivilegedReachesTheDaemon(t *testing.T) {
	eachOf(t, func(f *fixture) {
		requests := make(chan container.CreateRequest, 1)
		f.proxyDaemon(func(w http.ResponseWriter, r *http.Request) bool {
			var request container.CreateRequest
			if !strings.HasSuffix(r.URL.Path, "/containers/create") || json.NewDecoder(r.Body).Decode(&request) != nil {
				return false
			}
			requests <- request
			http.Error(w, "not today", http.StatusInternalServerError)
			return true
		})
		f.agent.Docker.AllowPrivileged, f.config["privileged"] = true, true
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "not today")
		must.True(f, (<-requests).HostConfig.Privileged)
	}, "docker")
}

func (f *fixture) unreliableDaemon() (setDown func(bool)) {
	var down atomic.Bool
	cut := f.proxyDaemon(func(w http.ResponseWriter, _ *http.Request) bool {
		refuse := down.Load()
		if refuse {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return refuse
	})
	return func(value bool) {
		if down.Store(value); value {
			cut()
		}
	}
}

func TestLeaseHoldsWithoutTheDaemon(t *testing.T) {
	eachOf(t, func(f *fixture) {
		setDown := f.unreliableDaemon()
		defer setDown(false)
		f.spec.KillTimeout = 50 * time.Millisecond
		f.launchLeased(`trap '' TERM; ` + forever)
		setDown(true)
		must.True(f, f.wait(f.adopt()).LeaseExpired)
		must.SliceEmpty(f, f.taskProcesses())
	}, "docker")
}

func TestProcessIsFoundEvenIfTheDaemonFailsToNameItAtFirst(t *testing.T) {
	eachOf(t, func(f *fixture) {
		var started, failed, mended atomic.Bool
		defer mended.Store(true)
		f.proxyDaemon(func(w http.ResponseWriter, r *http.Request) (refuse bool) {
			switch filepath.Base(r.URL.Path) {
			case "start":
				started.Store(true)
			case "json":
				refuse = started.Load() && !failed.Swap(true)
			case "kill":
				refuse = !mended.Load()
			}
			if refuse {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return refuse
		})
		task := f.start(`trap 'echo hup' HUP; ` + forever)
		f.await(func() bool { return task.Signal(f.Context(), "SIGHUP") == nil })
		f.awaitOutput("hup")
		must.True(f, failed.Load())
	}, "docker")
}

func TestContainerOutlivesARestartOfTheDaemon(t *testing.T) {
	eachOf(t, func(f *fixture) {
		setDown := f.unreliableDaemon()
		task := f.start(`trap 'echo hup' HUP; trap 'exit 3' TERM; ` + forever)
		setDown(true)
		setDown(false)
		f.await(func() bool {
			must.NoError(f, task.Signal(f.Context(), "SIGHUP"))
			return strings.Contains(f.output("stdout"), "hup")
		})
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 3, f.wait(task).Code)
	}, "docker")
}

func TestPluginsMountsReachTheHost(t *testing.T) {
	eachOf(t, func(f *fixture) {
		staging := f.mountTmpfs("staging")
		f.spec.Plugin = true
		f.spec.Mounts = []drivers.Mount{{Source: staging, Target: "/local/csi", Propagation: drivers.PropagationBidirectional}}
		f.agent.Docker.AllowCaps, f.agent.Docker.AllowPrivileged = []string{"all"}, true
		f.config["cap_add"], f.config["security_opt"] = []string{"SYS_ADMIN"}, []string{"apparmor=unconfined"}
		var dev unix.Stat_t
		must.NoError(f, unix.Stat("/dev", &dev))
		must.Eq(f, fmt.Sprintln(dev.Dev), f.run("set -e; cd /local/csi; mkdir v; mount -t tmpfs v v; touch v/file; stat -c %d /dev"))
		must.FileExists(f, filepath.Join(staging, "v/file"))
	}, "docker")
}

func TestDestroyRemovesTheContainer(t *testing.T) {
	eachOf(t, func(f *fixture) {
		count := func() int {
			found, err := f.dockerAPI().ContainerList(f.Context(), client.ContainerListOptions{
				All: true, Filters: client.Filters{}.Add("label", "io.pannier.alloc_id="+f.spec.AllocID),
			})
			must.NoError(f, err)
			return len(found.Items)
		}
		f.start(forever)
		must.Eq(f, 1, count())
		must.NoError(f, f.adopt().Destroy(f.Context()))
		must.Eq(f, 0, count())
	}, "docker")
}

func TestTheDaemonStopsAContainerAsItsSupervisorWould(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.spec.KillSignal, f.spec.KillTimeout = "quit", 24500*time.Millisecond
		f.start(forever)
		name, err := os.ReadFile(filepath.Join(f.spec.StateDir, "container"))
		must.NoError(f, err)
		found, err := f.dockerAPI().ContainerInspect(f.Context(), string(name), client.ContainerInspectOptions{})
		must.NoError(f, err)
		must.Eq(f, "SIGQUIT", found.Container.Config.StopSignal)
		must.Eq(f, 25, *found.Container.Config.StopTimeout)
	}, "docker")
}
