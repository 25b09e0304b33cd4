package sandbox

import (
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
	// WriteFile applies the umask, and keeps the mode of an existing file.
	return os.Chmod(path, perm)
}

// linkOrCopy hard-links a program to a new path, or copies it across file systems. Never write to the result.
func linkOrCopy(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o755)
}

// resolveIn resolves the symbolic links in path as if root were "/". The kernel
// would resolve an absolute link under root to the machine's own files.
func resolveIn(root, path string) string {
	const maxLinks = 40 // the same as the kernel's limit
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
