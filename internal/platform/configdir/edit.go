// Package configdir compares and edits the files in the config directory. The operator edits them
// too, so a file is replaced only if it is unchanged since the edit was prepared.
package configdir

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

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
func (f Files) Diff(other Files) Edits {
	var edits Edits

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
