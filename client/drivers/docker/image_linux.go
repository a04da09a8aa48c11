package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/dustin/go-humanize"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	defaultPullTimeout = 5 * time.Minute
	progressInterval   = 10 * time.Second
)

type image struct {
	id         string
	stopSignal syscall.Signal
	user       string
	// volumes are the paths that it declares with VOLUME.
	volumes []string
}

// fetchImage pulls an image that is missing, is forced, or has the moving tag "latest".
func (d *driver) fetchImage(ctx context.Context, config *driverconfig.Container, spec *drivers.TaskSpec) (image, error) {
	progress := spec.Progress
	if progress == nil {
		progress = func(string) {}
	}
	name, err := reference.ParseDockerRef(strings.TrimPrefix(config.Image, "https://"))
	if err != nil {
		return image{}, errs.Errorf(errs.Invalid, "image %q: %v", config.Image, err)
	}
	api, err := d.daemon.connect()
	if err != nil {
		return image{}, err
	}
	defer api.Close()
	timeout, _ := time.ParseDuration(config.ImagePullTimeout) // checked when decoded
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(timeout, defaultPullTimeout))
	defer cancel()

	local, err := inspectImage(ctx, api, name)
	if err != nil && !errdefs.IsNotFound(err) {
		return image{}, err
	}
	usable := err == nil && !config.ForcePull
	if err == nil && spec.Fetched || usable && !strings.HasSuffix(name.String(), ":latest") {
		return local, nil
	}
	progress("Downloading image " + config.Image)
	switch err := d.pull(ctx, api, name, config, progress); {
	case err == nil:
		return inspectImage(ctx, api, name)
	case usable:
		// A registry that is down must not keep a database down.
		progress(fmt.Sprintf("Using this node's copy of %s, as the pull failed: %v", config.Image, err))
		return local, nil
	default:
		return image{}, fmt.Errorf("pull image %s: %w", config.Image, err)
	}
}

func inspectImage(ctx context.Context, api *client.Client, name reference.Named) (image, error) {
	found, err := api.ImageInspect(ctx, name.String())
	if err != nil {
		return image{}, fmt.Errorf("inspect image %s: %w", name, err)
	}
	result := image{id: found.ID, stopSignal: syscall.SIGTERM}
	if found.Config != nil {
		result.stopSignal = stopSignal(found.Config.StopSignal)
		result.user, result.volumes = found.Config.User, slices.Sorted(maps.Keys(found.Config.Volumes))
	}
	return result, nil
}

// stopSignal reads an image's STOPSIGNAL.
func stopSignal(text string) syscall.Signal {
	const realTimeMin = 34 // as the C library counts
	if signal, err := supervised.ParseSignal(text); err == nil {
		return signal
	}
	offset, realTime := strings.CutPrefix(strings.TrimPrefix(text, "SIG"), "RTMIN+")
	number, err := strconv.Atoi(offset)
	switch {
	case err != nil:
		return syscall.SIGTERM
	case realTime:
		return syscall.Signal(realTimeMin + number)
	}
	return syscall.Signal(number)
}

func (d *driver) pull(ctx context.Context, api *client.Client, name reference.Named, config *driverconfig.Container, progress func(string)) error {
	login, err := registryAuth(ctx, d.config, config, reference.Domain(name))
	if err != nil && !config.AuthSoftFail {
		return err
	}
	response, err := api.ImagePull(ctx, name.String(), client.ImagePullOptions{RegistryAuth: login})
	if err != nil {
		return err
	}
	defer response.Close()
	layers, reported := pullProgress{}, time.Now()
	for message, err := range response.JSONMessages(ctx) {
		if err != nil {
			return err
		}
		if message.Error != nil {
			return message.Error
		}
		layers.add(message)
		if time.Since(reported) >= progressInterval {
			progress(layers.String())
			reported = time.Now()
		}
	}
	progress(layers.String())
	return ctx.Err()
}

// pullProgress is the state of each layer, by its ID.
type pullProgress map[string]layer

type layer struct {
	received, size int64
	done           bool
}

func (p pullProgress) add(message jsonstream.Message) {
	state := p[message.ID]
	switch message.Status {
	case "Pulling fs layer", "Waiting":
	case "Downloading":
		if message.Progress != nil {
			state.received, state.size = message.Progress.Current, message.Progress.Total
		}
	case "Download complete":
		state.received = max(state.received, state.size)
	case "Pull complete", "Already exists":
		state.done = true
	default:
		return
	}
	p[message.ID] = state
}

func (p pullProgress) String() string {
	var done, received int64
	for _, state := range p {
		received += state.received
		if state.done {
			done++
		}
	}
	return fmt.Sprintf("Pulled %d of %d layers, %s", done, len(p), humanize.Bytes(uint64(received)))
}
