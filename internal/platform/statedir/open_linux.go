package statedir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// format is the version of the directory's layout. Raise it only along with a migration.
const format = "1"

// Open creates the directory if needed, and locks it against a second agent until the result is
// closed or the process exits. It sets aside damaged files.
func Open(dir string) (io.Closer, error) {
	if err := fsutil.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the state directory: %w; run as root, or use --state-dir", err)
	}

	// Locking the directory itself needs no write, so it works on a full or read-only disk.
	lock, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("open the state directory: %w; run as root, or use --state-dir", err)
	}

	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another keelsond is using %s; stop it first", dir)
	} else if err == nil {
		setAsideDamaged(dir)

		err = checkFormat(filepath.Join(dir, "format"))
	}

	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}

	return lock, nil
}

func checkFormat(name string) error {
	stored, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = fsutil.WriteFile(name, []byte(format+"\n"), 0o644)
	} else if found := strings.TrimSpace(string(stored)); err == nil && found != format {
		err = fmt.Errorf("%s says %.20q, and this keelsond knows only format %s; run the release that wrote it, or a later one", name, found, format)
	}

	return err
}
