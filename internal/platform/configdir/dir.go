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

// Base is the path of the base config.
func (d Dir) Base() string { return filepath.Join(d.Path, "config.yaml") }

func (d Dir) patches() string { return filepath.Join(d.Path, "patches") }

func isPatchFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// Patch returns the path of a patch. Without an ending, the name means the one among the files, or else NAME.yaml.
func (d Dir) Patch(name string, among Files) (string, error) {
	const longest = 200

	if name == "" || name[0] == '.' || len(name) > longest || !utf8.ValidString(name) || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", fmt.Errorf("%.80q cannot name a patch; use up to %d characters, with no slash and no dot in front", name, longest)
	}

	path := filepath.Join(d.patches(), name)
	if isPatchFile(name) {
		return path, nil
	}

	for _, file := range among {
		if strings.TrimSuffix(file.Name, filepath.Ext(file.Name)) == path {
			return file.Name, nil
		}
	}

	return path + ".yaml", nil
}

// Rebase names stored files and edits by their places in this directory, which may have been moved since.
func (d Dir) Rebase(files Files, edits ...Edits) {
	here := func(name string) string {
		if filepath.Dir(name) != d.Path && filepath.Base(filepath.Dir(name)) == "patches" {
			return filepath.Join(d.patches(), filepath.Base(name))
		}

		return filepath.Join(d.Path, filepath.Base(name))
	}

	for i := range files {
		files[i].Name = here(files[i].Name)
	}

	for _, list := range edits {
		for i := range list {
			if list[i].Name = here(list[i].Name); list[i].Aside != "" {
				list[i].Aside = here(list[i].Aside)
			}
		}
	}
}

// Read also gives the patches of a directory that has no base config yet.
func (d Dir) Read() (Files, machineconfig.Problems) {
	files, problems := machineconfig.ReadDir(d.Path)
	if files == nil {
		files, _ = machineconfig.ReadPatches(d.patches())
	}

	return files, problems
}

// Prepare ties edits to the files found, and leaves out those that are done. It returns apart
// the edits that would replace a file that is not a known one; they set that file aside.
func Prepare(edits Edits, found, known Files, now time.Time) (plain, overwriting Edits) {
	for _, e := range xslices.Filter(edits, func(e Edit) bool { return !found.Has(e) }) {
		old := found.Get(e.Name)
		if e.Was = checksum(old.Data); old.Remove || known.Has(old) {
			plain = append(plain, e)

			continue
		}

		e.Aside = filepath.Join(filepath.Dir(e.Name), "."+filepath.Base(e.Name)+".aside-"+now.UTC().Format("20060102T150405.000"))
		overwriting = append(overwriting, e)
	}

	return plain, overwriting
}

// Probe fails if the edits could not be written now.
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

// Write makes edits that come from Prepare. It may be repeated after a crash, and leaves alone a
// file that someone has edited in the meantime.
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
	case checksum(old) != e.Was:
		return nil
	case e.Aside != "":
		if err := d.Disk.Write(e.Aside, old); err != nil {
			return err
		}
	}

	if e.Remove {
		return d.Disk.Remove(e.Name)
	}

	return d.Disk.Write(e.Name, e.Data)
}
