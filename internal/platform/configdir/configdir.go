// Package configdir compares and edits the files in the config directory. The operator edits them
// too, so a file is replaced only if it is unchanged since the edit was prepared.
package configdir

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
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

// Files is a base config and its patches, named and ordered by their paths.
type Files []machineconfig.Layer

// Edit writes or removes one file.
type Edit struct {
	Name   string `json:"name"`
	Data   []byte `json:"data,omitempty"`
	Remove bool   `json:"remove,omitempty"`
	// OldChecksum is the checksum of the content that the edit may replace.
	OldChecksum string `json:"was,omitempty"`
	// Backup, if set, is the path at which that content is backed up.
	Backup string `json:"aside,omitempty"`
}

// Edits is a change to several files.
type Edits []Edit

// Get returns the edit that gives a file its content in f, or removes it if f lacks it.
func (f Files) Get(name string) Edit {
	if i := slices.IndexFunc(f, func(l machineconfig.Layer) bool { return l.Name == name }); i >= 0 {
		return Edit{Name: name, Data: f[i].Data}
	}

	return Edit{Name: name, Remove: true}
}

// Has reports whether an edit is already applied.
func (f Files) Has(e Edit) bool {
	found := f.Get(e.Name)

	return found.Remove == e.Remove && bytes.Equal(found.Data, e.Data)
}

// Diff returns the edits that turn f into other.
func (f Files) Diff(other Files) (edits Edits) {
	for _, layer := range slices.Concat(f, other) {
		if e := other.Get(layer.Name); !f.Has(e) && !edits.Affects(e.Name) {
			edits = append(edits, e)
		}
	}

	slices.SortFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Name, b.Name) })

	return edits
}

// With returns a copy of the files with the edits applied.
func (f Files) With(edits ...Edit) Files {
	f = slices.Clone(f)

	for _, e := range edits {
		if f = slices.DeleteFunc(f, func(l machineconfig.Layer) bool { return l.Name == e.Name }); !e.Remove {
			f = append(f, machineconfig.Layer{Name: e.Name, Data: e.Data})
		}
	}

	slices.SortFunc(f, func(a, b machineconfig.Layer) int { return cmp.Compare(a.Name, b.Name) })

	return f
}

// Load merges the files. The config is nil only if they cannot be merged at all.
func (f Files) Load() (*machineconfig.Config, error) {
	loaded, problems := machineconfig.Load(f[0], f[1:]...)

	return loaded, problems.Err()
}

// Affects reports whether one of the edits changes a file.
func (edits Edits) Affects(name string) bool {
	return slices.ContainsFunc(edits, func(e Edit) bool { return e.Name == name })
}

// Names returns the paths of the edited files.
func (edits Edits) Names() []string { return xslices.Map(edits, func(e Edit) string { return e.Name }) }

// Checksum is the same for edits that have the same effect.
func (edits Edits) Checksum() string {
	var text []byte
	for _, e := range edits {
		text = fmt.Appendf(text, "%q %t %s\n", e.Name, e.Remove, checksum(e.Data))
	}

	return checksum(text)
}

func checksum(data []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(data)) }

// BaseNames joins the base names of paths with commas. Other names, such as a NodePatch's, are kept whole.
func BaseNames(names []string) string {
	return strings.Join(xslices.Map(names, func(name string) string {
		if path.IsAbs(name) {
			return path.Base(name)
		}

		return name
	}), ", ")
}

// Dir is a config directory.
type Dir struct {
	Path string
	Disk fsutil.Disk
}

// Base returns the path of the base config.
func (d Dir) Base() string { return filepath.Join(d.Path, "config.yaml") }

func (d Dir) patches() string { return filepath.Join(d.Path, "patches") }

// Patch returns the path of a patch. A name without an extension refers to an existing file with
// any extension, or else to NAME.yaml.
func (d Dir) Patch(name string, existing Files) (string, error) {
	const maxLength = 200

	if name == "" || name[0] == '.' || len(name) > maxLength || !utf8.ValidString(name) || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", fmt.Errorf("%.80q cannot name a patch; use up to %d characters, with no slash and no leading dot", name, maxLength)
	}

	path := filepath.Join(d.patches(), name)
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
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
		} else {
			e.Backup = filepath.Join(filepath.Dir(e.Name), "."+filepath.Base(e.Name)+".aside-"+now.UTC().Format("20060102T150405.000"))
			overwriting = append(overwriting, e)
		}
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
