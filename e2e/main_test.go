//go:build linux

package e2e

import (
	"testing"

	"github.com/pannier-io/pannier/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
