package agentapi

import (
	"bytes"
	"runtime"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/errs"
)

const maxProfileSeconds = 120

// getProfile returns one of the Go runtime's profiles. They hold call stacks, and none of the agent's data.
func getProfile(c *rest.Call) (any, error) {
	var out bytes.Buffer
	name := c.Request.PathValue("id")
	switch profile := pprof.Lookup(name); {
	case name == "profile":
		if err := profileCPU(c, &out); err != nil {
			return nil, err
		}
	case profile == nil:
		return nil, errs.Errorf(errs.NotFound, "there is no profile named %.140q", name)
	default:
		if name == "heap" {
			runtime.GC() // or it would show the last collection
		}
		if err := profile.WriteTo(&out, 0); err != nil {
			return nil, err
		}
	}
	return nil, c.Response.Send("application/octet-stream", out.Bytes())
}

func profileCPU(c *rest.Call, out *bytes.Buffer) error {
	seconds := 1
	if text := c.Params.Get("seconds"); text != "" {
		var err error
		if seconds, err = strconv.Atoi(text); err != nil || seconds < 1 || seconds > maxProfileSeconds {
			return errs.Errorf(errs.Invalid, "seconds must be a number from 1 to %d", maxProfileSeconds)
		}
	}
	if err := pprof.StartCPUProfile(out); err != nil {
		return errs.Errorf(errs.Conflict, "%v", err)
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-c.Context.Done():
	}
	return nil
}
