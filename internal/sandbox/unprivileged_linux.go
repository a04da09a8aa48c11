package sandbox

import "os"

// EnterUnlessRoot is Enter for a program that needs no sandbox if root starts
// it. The user ID alone cannot tell: within the sandbox everyone is root.
func EnterUnlessRoot() error {
	if os.Geteuid() == 0 && os.Getenv(stageVariable) == "" {
		return nil
	}
	return Enter()
}
