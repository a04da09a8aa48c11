package renderer

import (
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"encoding/json"
	"io"
	"log"
	"maps"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul-template/template"

	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

func init() {
	if len(os.Args) != 2 || os.Args[1] != argument {
		return
	}
	log.SetOutput(io.Discard) // the library logs what it reads
	_ = os.WriteFile("/proc/self/comm", []byte(argument), 0)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	debug.SetMemoryLimit(maxMemory / 2)
	debug.SetMaxStack(maxMemory)
	serve(gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout))
	os.Exit(0) // which is the end of all its goroutines
}

// serve returns once the agent is gone.
func serve(in *gob.Decoder, out *gob.Encoder) {
	var sending sync.Mutex
	send := func(m message) {
		sending.Lock()
		defer sending.Unlock()
		_ = out.Encode(m) // then its input has ended too
	}
	var setup Setup
	if in.Decode(&setup) != nil {
		return
	}
	outside := newQueries(&setup, func() { send(message{}) })
	for {
		var request Request
		if in.Decode(&request) != nil {
			return
		}
		done := make(chan struct{})
		go enforceLimits(done)
		result := render(&setup, outside, &request)
		close(done)
		send(message{result})
	}
}

// enforceLimits also keeps to the time, as the agent may have died.
func enforceLimits(done <-chan struct{}) {
	used := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for tick, late := time.Tick(10*time.Millisecond), time.After(2*maxTime); ; {
		select {
		case <-done:
			return
		case <-late:
			os.Exit(1)
		case <-tick:
			if metrics.Read(used); used[0].Value.Uint64()+used[1].Value.Uint64() > maxMemory {
				os.Exit(exitMemory)
			}
		}
	}
}

func render(setup *Setup, outside *queries, request *Request) *Result {
	result := &Result{}
	if request.Text == "" {
		return result
	}
	r := &reading{Setup: setup, values: request.Values, used: map[Need]bool{}}
	parsed, err := template.NewTemplate(&template.NewTemplateInput{
		Contents: request.Text, LeftDelim: request.LeftDelim, RightDelim: request.RightDelim, ErrMissingKey: request.ErrMissingKey,
		ExtFuncMap: r.functions(), FunctionDenylist: slices.AppendSeq(slices.Clone(setup.Denied), maps.Keys(tmpl.Refused)),
		// pkiCert would read an earlier certificate there, and tells its queries apart by it. Leases do the first.
		Destination: os.DevNull + "/" + strconv.Itoa(request.Slot),
	})
	var executed *template.ExecuteResult
	if err == nil {
		var env []string
		for name, value := range request.Env {
			env = append(env, name+"="+value)
		}
		executed, err = parsed.Execute(&template.ExecuteInput{Brain: outside.brain, Env: env})
	}
	inputs := map[string]any{}
	if err == nil {
		r.missing = append(r.missing, outside.follow(request.Slot, executed, inputs)...)
	}
	for need := range r.used {
		result.Needs, inputs[need.String()] = append(result.Needs, need), request.Values[need] // a variable counts by its index
	}
	switch result.Outside, result.Leases = outside.held(); {
	case len(r.missing) > 0: // an error may only follow from that
		result.Missing = slices.Compact(slices.Sorted(slices.Values(r.missing)))
	case err != nil:
		result.Failure = errs.Shorten(r.redact(err.Error()), errs.MaxMessage/2)
	case len(executed.Output) > tmpl.MaxOutput:
		result.Failure = tmpl.ErrTooLarge.Error()
	default:
		text, _ := json.Marshal(inputs) // it came from JSON
		sum := sha256.Sum256(text)
		result.Text, result.Inputs = string(executed.Output), hex.EncodeToString(sum[:])
	}
	return result
}

// redact takes the variables' values out of an error, as the library does those from Vault.
func (r *reading) redact(message string) string {
	var pairs []string
	for need := range r.used {
		for _, v := range r.values[need].Variables {
			for _, value := range v.Items {
				if len(value) > 2 {
					pairs = append(pairs, value, "[redacted]", strings.Trim(strconv.Quote(value), `"`), "[redacted]")
				}
			}
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}
