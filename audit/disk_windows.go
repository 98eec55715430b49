package audit

import "golang.org/x/sys/windows"

// diskSpace returns the free and total bytes of dir's volume, or zeros if it cannot tell.
func diskSpace(dir string) (free, total uint64) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, &total, nil) != nil {
		return 0, 0
	}
	return free, total
}
