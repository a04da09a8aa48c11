package rest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"net/http"
	"strconv"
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
	_, err := r.ResponseWriter.Write(body)
	return err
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
	n, err := r.ResponseWriter.Write(piece)
	return n, cmp.Or(err, http.NewResponseController(r.ResponseWriter).Flush())
}

// Emit sends one line of a stream of JSON values.
func (r *response) Emit(value any) error {
	r.Start("application/json")
	return json.NewEncoder(r).Encode(value)
}
