// Package build says which build of the gateway this is.
package build

import "runtime/debug"

// version is set in release builds, with the linker's -X flag.
var version string

// Version returns the release's version, or the one that Go derived from git.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
