package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// hostFS reads the host's files. Only tests set root.
type hostFS struct{ root string }

func (h hostFS) read(name string) (string, error) {
	data, err := os.ReadFile(h.root + name)

	return strings.TrimSpace(string(data)), err
}

func (h hostFS) stat(name string) (fs.FileInfo, error) { return os.Stat(h.root + name) }

func (h hostFS) list(dir string) ([]fs.DirEntry, error) { return os.ReadDir(h.root + dir) }

// resolve follows the symlinks in a clean, absolute path. Unlike filepath.EvalSymlinks, it needs no part of the path to exist.
func (h hostFS) resolve(name string) string {
	const maxLinks = 40 // as in Linux

	resolved, rest := "/", strings.Split(name, "/")

	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]

		target, err := os.Readlink(h.root + next)
		if err != nil || links == maxLinks {
			resolved = next

			continue
		}

		if links++; path.IsAbs(target) {
			resolved = "/"
		}

		rest = append(strings.Split(target, "/"), rest...)
	}

	return resolved
}

func (h hostFS) exists(name string) bool {
	_, err := h.stat(name)

	return err == nil
}

func (h hostFS) hasProgram(name string) bool {
	file, err := h.stat(name)

	return err == nil && isExecutable(file)
}

func (h hostFS) hasSystemd() bool { return h.exists("/run/systemd/system") }

func (h hostFS) glob(pattern string) []string {
	names, _ := filepath.Glob(h.root + pattern)
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, h.root)
	}

	return names
}

// readProc calls a method of procfs.FS on the host's /proc.
func readProc[T any](h hostFS, read func(procfs.FS) (T, error)) (value T, err error) {
	proc, err := procfs.NewFS(h.root + "/proc")
	if err != nil {
		return value, err
	}

	return read(proc)
}

func isExecutable(file fs.FileInfo) bool { return file.Mode().IsRegular() && file.Mode()&0o111 != 0 }

func isNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// volume is a file system's size and free space. One without a fixed number of inodes reports 0.
type volume struct {
	bytes, freeBytes, inodes, freeInodes int64
	readOnly                             bool
}

// volume measures the file system that holds dir, or that will hold it once it is created.
func (h hostFS) volume(dir string) (volume, error) {
	for name := path.Join("/", dir); ; name = path.Dir(name) {
		if v, err := statVolume(h.root + name); !isNotExist(err) || name == "/" {
			return v, err
		}
	}
}
