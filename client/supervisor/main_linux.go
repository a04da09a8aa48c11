package supervisor

import (
	"os"

	"golang.org/x/sys/unix"
)

func init() {
	switch {
	case StartedAs(RoleProcess):
		Main(prepareProcess)
	case StartedAs(RoleGuard):
		Guard(nil)
	}
}

// StartedAs reports whether this process is a supervisor with the role.
func StartedAs(role Role) bool {
	return len(os.Args) == 3 && os.Args[0] == Program && os.Args[1] == string(role)
}

// exit skips what os.Exit does first under the race detector: sleep for a second.
func exit(err error) {
	if err != nil {
		_, _ = os.Stderr.WriteString(err.Error() + "\n")
		unix.Exit(1)
	}
	unix.Exit(0)
}
