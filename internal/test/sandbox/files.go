package sandbox

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func writeFile(path string, data []byte, perm fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path, data, perm); err != nil {
		return err
	}
	// The file may have been there, and the umask applies.
	return os.Chmod(path, perm)
}

func writeJSON[T cgroupPlan | bootSpec](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// linkOrCopy makes the program at from available at to, where it must not be written.
func linkOrCopy(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// resolveIn returns where path leads if root is taken for "/". Left to the
// kernel, an absolute link under root would lead to the machine's own files.
func resolveIn(root, path string) string {
	const maxLinks = 40 // the kernel's limit too
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(filepath.Join(root, next))
		if err != nil || next == "/" {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return filepath.Join(root, "dev/null/too-many-links") // cannot be opened or created
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	// The slash matters when root is itself a link, as /proc/PID/root is.
	return root + resolved
}
