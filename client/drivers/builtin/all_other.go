//go:build !linux

package builtin

import "github.com/pannier-io/pannier/client/drivers"

func all(drivers.Config) map[string]drivers.Driver { return nil }
