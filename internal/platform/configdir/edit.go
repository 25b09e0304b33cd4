// Package configdir compares and changes the files of the config directory, which is the
// operator's: a file is only ever replaced if it still is what the change was checked against.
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

// Files is a base config and its patches, named by their paths, which also give their order.
type Files []machineconfig.Layer

// Edit gives one file a content, or removes it.
type Edit struct {
	Name   string `json:"name"`
	Data   []byte `json:"data,omitempty"`
	Remove bool   `json:"remove,omitempty"`
	// Was is the checksum of the file that may be replaced.
	Was string `json:"was,omitempty"`
	// Aside, if set, is the name under which that file is kept.
	Aside string `json:"aside,omitempty"`
}

// Edits is a change to several files.
type Edits []Edit

// Get returns the edit that would make a file what it is here.
func (f Files) Get(name string) Edit {
	if i := slices.IndexFunc(f, func(l machineconfig.Layer) bool { return l.Name == name }); i >= 0 {
		return Edit{Name: name, Data: f[i].Data}
	}

	return Edit{Name: name, Remove: true}
}

// Has reports whether an edit would change nothing.
func (f Files) Has(e Edit) bool {
	found := f.Get(e.Name)

	return found.Remove == e.Remove && bytes.Equal(found.Data, e.Data)
}

// Until returns the edits that lead to other files.
func (f Files) Until(other Files) Edits {
	var edits Edits

	for _, layer := range slices.Concat(f, other) {
		if e := other.Get(layer.Name); !f.Has(e) && !edits.Touch(e.Name) {
			edits = append(edits, e)
		}
	}

	slices.SortFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Name, b.Name) })

	return edits
}

// With returns the files as the edits leave them.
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

// Touch reports whether one of the edits is to this file.
func (edits Edits) Touch(name string) bool {
	return slices.ContainsFunc(edits, func(e Edit) bool { return e.Name == name })
}

// Names lists the files.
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

// Short lists names without their directories. One that is not a file's, such as a NodePatch's, stays whole.
func Short(names []string) string {
	return strings.Join(xslices.Map(names, func(name string) string {
		if path.IsAbs(name) {
			return path.Base(name)
		}

		return name
	}), ", ")
}
