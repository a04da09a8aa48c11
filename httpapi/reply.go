package httpapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
)

var statusOfClass = map[errs.Class]int{
	errs.Invalid:     http.StatusBadRequest,
	errs.Infeasible:  http.StatusBadRequest,
	errs.Denied:      http.StatusForbidden,
	errs.NotFound:    http.StatusNotFound,
	errs.Conflict:    http.StatusConflict,
	errs.Stale:       http.StatusConflict,
	errs.Busy:        http.StatusConflict,
	errs.Limit:       http.StatusTooManyRequests,
	errs.Final:       http.StatusBadGateway,
	errs.Unavailable: http.StatusServiceUnavailable,
	errs.Uncertain:   http.StatusGatewayTimeout,
}

func invalid(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, format, args...)
}

// notFound starts as Nomad's messages do, because tools look for those words.
func notFound[ID ~string](kind string, id ID) error {
	return errs.Errorf(errs.NotFound, "%s not found: %.140q", kind, id)
}

func (c *call) fail(err error) {
	status := cmp.Or(api.StatusOf(err), statusOfClass[errs.ClassOf(err)], http.StatusInternalServerError)
	if ended := c.ctx.Err(); ended != nil && errors.Is(err, ended) {
		// Either the caller has gone, and hears nothing, or the agent is stopping.
		status, err = http.StatusServiceUnavailable, errors.New("the agent is stopping")
		if c.isRead() && !c.started {
			c.w.Header().Set(headerRetry, "true")
		}
	}
	log := c.logger.Debug
	if status == http.StatusInternalServerError && !c.started {
		log = c.logger.Error
	}
	log("request failed", "method", c.r.Method, "path", c.r.URL.EscapedPath(), "status", status, "error", err)
	if c.started {
		// Only a broken connection can still tell the caller that the reply is not whole.
		panic(http.ErrAbortHandler)
	}
	writeError(c.w, status, err.Error())
}

// writeError keeps control characters, which a plugin's error may hold, from the caller's terminal.
func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, strings.Map(func(r rune) rune { // nobody is left to tell of a failure
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, message))
}

func (c *call) reply(value any) error {
	if value == nil {
		return nil
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	if pretty, _ := c.flag("pretty"); pretty {
		encoder.SetIndent("", "    ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return c.sendText("application/json", body.Bytes())
}

// worthCompressing is the size from which gzip saves more than it costs.
const worthCompressing = 32 << 10

func (c *call) sendText(contentType string, body []byte) error {
	if len(body) >= worthCompressing && strings.Contains(c.r.Header.Get("Accept-Encoding"), "gzip") {
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
		if _, err := packer.Write(body); cmp.Or(err, packer.Close()) == nil {
			body = packed.Bytes()
			c.w.Header().Set("Content-Encoding", "gzip")
		}
	}
	return c.send(contentType, body)
}

func (c *call) send(contentType string, body []byte) error {
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.start(contentType)
	_, err := c.w.Write(body)
	return err
}

func (c *call) start(contentType string) {
	if !c.started {
		c.started = true
		c.w.Header().Set("Content-Type", contentType)
		c.w.Header().Set("Cache-Control", "no-store")
	}
}

// Write sends a piece of a stream at once.
func (c *call) Write(piece []byte) (int, error) {
	n, err := c.w.Write(piece)
	return n, cmp.Or(err, http.NewResponseController(c.w).Flush())
}

// emit sends one line of a stream of JSON values.
func (c *call) emit(value any) error {
	c.start("application/json")
	return json.NewEncoder(c).Encode(value)
}

// setIndex sends all three headers: Nomad's SDK reads none unless it finds each.
func (c *call) setIndex(index uint64) {
	header := c.w.Header()
	header.Set(api.HeaderIndex, strconv.FormatUint(max(index, 1), 10))
	header.Set(api.HeaderLastContact, strconv.FormatInt(c.server.LastContact().Milliseconds(), 10))
	header.Set(api.HeaderKnownLeader, strconv.FormatBool(c.server.LeaderAddr() != ""))
}

// wrote ends a write that has nothing to say but its index.
func (c *call) wrote(index uint64, err error) (any, error) {
	if err == nil {
		c.setIndex(index)
	}
	return nil, err
}

func lines(texts []string) string { return strings.Join(texts, "\n") }
