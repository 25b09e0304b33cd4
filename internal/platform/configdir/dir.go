package configdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Dir is a config directory.
type Dir struct {
	Path string
	Disk fsutil.Disk
}

// Base returns the path of the base config.
func (d Dir) Base() string { return filepath.Join(d.Path, "config.yaml") }

func (d Dir) patches() string { return filepath.Join(d.Path, "patches") }

func isPatchFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// Patch returns the path of a patch. A name without an extension refers to an existing file with
// any extension, or else to NAME.yaml.
func (d Dir) Patch(name string, existing Files) (string, error) {
	const maxLength = 200

	if name == "" || name[0] == '.' || len(name) > maxLength || !utf8.ValidString(name) || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", fmt.Errorf("%.80q cannot name a patch; use up to %d characters, with no slash and no leading dot", name, maxLength)
	}

	path := filepath.Join(d.patches(), name)
	if isPatchFile(name) {
		return path, nil
	}

	for _, file := range existing {
		if strings.TrimSuffix(file.Name, filepath.Ext(file.Name)) == path {
			return file.Name, nil
		}
	}

	return path + ".yaml", nil
}

// Rebase rewrites the paths of stored files and edits to point into this directory, which may have
// moved since they were stored.
func (d Dir) Rebase(files Files, edits ...Edits) {
	rebase := func(name string) string {
		if filepath.Dir(name) != d.Path && filepath.Base(filepath.Dir(name)) == "patches" {
			return filepath.Join(d.patches(), filepath.Base(name))
		}

		return filepath.Join(d.Path, filepath.Base(name))
	}

	for i := range files {
		files[i].Name = rebase(files[i].Name)
	}

	for _, list := range edits {
		for i := range list {
			list[i].Name = rebase(list[i].Name)
			if list[i].Backup != "" {
				list[i].Backup = rebase(list[i].Backup)
			}
		}
	}
}

// Read reads the directory. If there is no base config yet, it still returns the patches.
func (d Dir) Read() (Files, machineconfig.Problems) {
	files, problems := machineconfig.ReadDir(d.Path)
	if files == nil {
		files, _ = machineconfig.ReadPatches(d.patches())
	}

	return files, problems
}

// Prepare records in each edit the checksum of the file found on disk, and drops edits that are
// already applied. Edits that would overwrite content that is not in known, such as a manual edit,
// are returned separately, and back that content up.
func Prepare(edits Edits, found, known Files, now time.Time) (plain, overwriting Edits) {
	for _, e := range xslices.Filter(edits, func(e Edit) bool { return !found.Has(e) }) {
		old := found.Get(e.Name)
		e.OldChecksum = checksum(old.Data)

		if old.Remove || known.Has(old) {
			plain = append(plain, e)

			continue
		}

		e.Backup = filepath.Join(filepath.Dir(e.Name), "."+filepath.Base(e.Name)+".aside-"+now.UTC().Format("20060102T150405.000"))
		overwriting = append(overwriting, e)
	}

	return plain, overwriting
}

// Probe checks that the directory is writable and has room for the edits.
func (d Dir) Probe(edits Edits) error {
	if len(edits) == 0 {
		return nil
	}

	size := 0
	for _, e := range edits {
		size += len(e.Data)
	}

	dir := d.Path
	if _, err := os.Stat(d.patches()); err == nil && edits[len(edits)-1].Name != d.Base() {
		dir = d.patches()
	}

	return fsutil.Probe(d.Disk, dir, size)
}

// Write applies edits from Prepare. It is safe to repeat after a crash, and skips a file that
// has been modified since Prepare.
func (d Dir) Write(edits Edits) error {
	for _, e := range edits {
		if err := d.write(e); err != nil {
			return err
		}
	}

	return nil
}

func (d Dir) write(e Edit) error {
	switch old, err := os.ReadFile(e.Name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case checksum(old) != e.OldChecksum:
		return nil
	case e.Backup != "":
		if err := d.Disk.Write(e.Backup, old); err != nil {
			return err
		}
	}

	if e.Remove {
		return d.Disk.Remove(e.Name)
	}

	return d.Disk.Write(e.Name, e.Data)
}
