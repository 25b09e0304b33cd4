package eventlog

import (
	"os"

	"golang.org/x/sys/unix"
)

// reserve allocates disk space without changing the file's size. If it fails, what was reserved before stays.
func reserve(file *os.File, offset, size int64) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, size)
}
