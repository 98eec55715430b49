//go:build unix

package audit

import "golang.org/x/sys/unix"

// diskSpace returns the free and total bytes of dir's file system, or zeros if it cannot tell.
func diskSpace(dir string) (free, total uint64) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return 0, 0
	}
	return fs.Bavail * uint64(fs.Bsize), fs.Blocks * uint64(fs.Bsize)
}
