package taskenv

import (
	"path"
	"slices"
	"strings"
)

// harmless are all the agent's variables that a sandboxed task gets unasked. A proxy's address is not, as it may hold a password.
var harmless = []string{"PATH", "LANG", "LANGUAGE", "LC_*", "TZ"}

// withheld are those that even a task with no sandbox does not get unasked.
var withheld = []string{
	"PANNIER_TOKEN", "NOMAD_TOKEN", "CONSUL_TOKEN", "CONSUL_HTTP_TOKEN", "VAULT_TOKEN",
	"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS",
	"CSI_ENDPOINT",
	// These describe the service or the login that started the agent.
	"NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_FDNAMES", "LISTEN_PID", "WATCHDOG_PID", "WATCHDOG_USEC", "INVOCATION_ID", "JOURNAL_STREAM",
	"SYSTEMD_EXEC_PID", "MEMORY_PRESSURE_WATCH", "MEMORY_PRESSURE_WRITE",
	"CACHE_DIRECTORY", "CONFIGURATION_DIRECTORY", "CREDENTIALS_DIRECTORY", "LOGS_DIRECTORY", "RUNTIME_DIRECTORY", "STATE_DIRECTORY",
	"PWD", "OLDPWD", "MAIL", "DBUS_SESSION_BUS_ADDRESS", "SSH_*", "SUDO_*",
	"XDG_*", // or such a folder would be used in place of the task's own home
}

// Inheritance is what the agent's file says about passing its variables on. A name may be a pattern with *, and Deny wins.
type Inheritance struct{ Allow, Deny []string }

// Filter returns the pairs, as KEY=value, that a task gets.
func (i Inheritance) Filter(environ []string, sandboxed bool) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return !i.passes(key, sandboxed)
	})
}

func (i Inheritance) passes(key string, sandboxed bool) bool {
	switch {
	case listed(i.Deny, key):
		return false
	case listed(i.Allow, key):
		return true
	case sandboxed:
		return listed(harmless, key)
	}
	return !listed(withheld, key)
}

func listed(names []string, key string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		matches, _ := path.Match(name, key) // what is no pattern stands for itself
		return matches || key == name
	})
}
