package builtin

import (
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/docker"
	"github.com/pannier-io/pannier/client/drivers/process"
	"github.com/pannier-io/pannier/structs/driverconfig"
)

func all(config drivers.Config) map[string]drivers.Driver {
	return map[string]drivers.Driver{
		driverconfig.DriverExec:    process.NewExec(config),
		driverconfig.DriverRawExec: process.NewRawExec(config),
		driverconfig.DriverDocker:  docker.New(config.Docker),
		driverconfig.DriverPodman:  docker.NewPodman(config.Podman),
	}
}
