package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// serve answers each request with its node's name, as a comment that Prometheus takes. It fails them while the file local/sick exists.
func serve(ctx context.Context, address string) error {
	server := &http.Server{Addr: address, ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, err := os.Stat(filepath.Join(os.Getenv("NOMAD_TASK_DIR"), "sick")); err == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, "# served by", os.Getenv("NODE"))
	})}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}

// resolve prints the first address that the DNS server has for the name.
func resolve(ctx context.Context, server, name string) error {
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server)
	}}
	addresses, err := resolver.LookupHost(ctx, name+".")
	if err == nil {
		fmt.Println(addresses[0])
	}
	return err
}
