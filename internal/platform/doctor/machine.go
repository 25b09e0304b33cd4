package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// machine reads the host's files. Its root is empty but in tests.
type machine struct{ root string }

func (m machine) read(name string) (string, error) {
	data, err := os.ReadFile(m.root + name)

	return strings.TrimSpace(string(data)), err
}

func (m machine) exists(name string) bool {
	_, err := os.Stat(m.root + name)

	return err == nil
}

func (m machine) glob(pattern string) []string {
	names, _ := filepath.Glob(m.root + pattern)
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, m.root)
	}

	return names
}

func (m machine) hasSystemd() bool { return m.exists("/run/systemd/system") }

// file is what stat tells of a name.
type file struct {
	name string
	mode fs.FileMode
	err  error
}

func (m machine) stat(name string) file {
	info, err := os.Stat(m.root + name)
	if err != nil {
		return file{name: name, err: err}
	}

	return file{name: name, mode: info.Mode()}
}

func (f file) runs() bool { return f.err == nil && f.mode.IsRegular() && f.mode&0o111 != 0 }

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// volume is a file system's room. Some have no fixed number of inodes, and report none.
type volume struct {
	dir                string
	bytes, freeBytes   int64
	inodes, freeInodes int64
}

// volume measures the file system that holds dir, or will once dir is made.
func (m machine) volume(dir string) (volume, error) {
	for name := path.Join("/", dir); ; name = path.Dir(name) {
		v, err := statVolume(m.root + name)
		if v.dir = dir; !absent(err) || name == "/" {
			return v, err
		}
	}
}
