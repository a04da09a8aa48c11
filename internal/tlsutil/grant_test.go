package tlsutil

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestWhenACertificateIsRenewed(t *testing.T) {
	start := time.Unix(1_000_000_000, 0)
	certificate := &x509.Certificate{NotBefore: start, NotAfter: start.AddDate(0, 0, 90)}
	for day, due := range map[int]bool{-1: true, 0: false, 29: false, 31: true, 100: true} {
		must.Eq(t, due, NeedsRenewal(certificate, start.AddDate(0, 0, day)), must.Sprint("on day ", day))
	}
}
