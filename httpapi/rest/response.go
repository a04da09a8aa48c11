package rest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// response is the reply to one request, whole or as a stream.
type response struct {
	http.ResponseWriter
	// Started is true once the status has been sent.
	Started bool
	// Socket is set once the reply has become a websocket.
	Socket *Socket

	pretty, takesGzip bool
}

// Unwrap lets an http.ResponseController reach the connection.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// worthCompressing is the size from which gzip saves more than it costs.
const worthCompressing = 32 << 10

func (r *response) SendJSON(value any) error {
	if value == nil {
		return nil
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	if r.pretty {
		encoder.SetIndent("", "    ")
	}
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return r.SendText("application/json", body.Bytes())
}

func (r *response) SendText(contentType string, body []byte) error {
	if len(body) >= worthCompressing && r.takesGzip {
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
		if _, err := packer.Write(body); cmp.Or(err, packer.Close()) == nil {
			body = packed.Bytes()
			r.Header().Set("Content-Encoding", "gzip")
		}
	}
	return r.Send(contentType, body)
}

func (r *response) Send(contentType string, body []byte) error {
	r.Header().Set("Content-Length", strconv.Itoa(len(body)))
	r.Start(contentType)
	return r.WriteWhole(body)
}

// A caller must take each writeSize bytes within a time. A stream holds little memory, and its reader may be a pager.
const (
	writeSize          = 64 << 10
	replyStallTimeout  = time.Minute
	streamStallTimeout = 10 * time.Minute
)

// WriteWhole sends all of a reply's body.
func (r *response) WriteWhole(body []byte) error {
	_, err := r.writeWithin(replyStallTimeout, body)
	return err
}

// writeWithin leaves the last deadline in force, for what is still buffered. The server lifts it after the reply.
func (r *response) writeWithin(timeout time.Duration, body []byte) (written int, err error) {
	control := http.NewResponseController(r.ResponseWriter)
	for {
		_ = control.SetWriteDeadline(time.Now().Add(timeout)) // a dead connection fails the write too
		n, err := r.ResponseWriter.Write(body[written:min(written+writeSize, len(body))])
		if written += n; err != nil || written == len(body) {
			return written, err
		}
	}
}

func (r *response) Start(contentType string) {
	if !r.Started {
		r.Started = true
		r.Header().Set("Content-Type", contentType)
		r.Header().Set("Cache-Control", "no-store")
	}
}

// Write sends a piece of a stream at once.
func (r *response) Write(piece []byte) (int, error) {
	control := http.NewResponseController(r.ResponseWriter)
	n, err := r.writeWithin(streamStallTimeout, piece)
	if err = cmp.Or(err, control.Flush()); err == nil {
		_ = control.SetWriteDeadline(time.Time{}) // the next piece may be long in coming
	}
	return n, err
}

// Emit sends one line of a stream of JSON values.
func (r *response) Emit(value any) error {
	r.Start("application/json")
	return json.NewEncoder(r).Encode(value)
}
