//go:build !linux

package command

import "errors"

func runAgent(*call, *agentOptions) error {
	return errors.New("an agent runs only on Linux; here Pannier is a command line for a cluster elsewhere")
}
