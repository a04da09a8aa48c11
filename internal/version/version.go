// Package version says which build of Pannier this is.
package version

import "runtime/debug"

// The makefile sets these through the linker.
var (
	number = "0.1.0-dev"
	commit = ""
)

// Number is the release number, such as "0.1.0".
func Number() string { return number }

// Commit is the revision that was built, or "unknown".
func Commit() string {
	if commit != "" {
		return commit
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value[:min(12, len(setting.Value))]
			}
		}
	}
	return "unknown"
}

// String is the line that `pannier version` prints.
func String() string { return "Pannier v" + Number() + " (commit " + Commit() + ")" }
