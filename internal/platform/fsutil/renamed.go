package fsutil

// SetAside is the old name of MoveToBackup.
func SetAside(dir string, names ...string) error { return MoveToBackup(dir, names...) }
