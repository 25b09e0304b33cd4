package machineconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Layer is the base config or one patch, as its author saved it.
type Layer struct {
	// Name stands for the layer in positions; usually it is a file's path. With none, there are no positions.
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Read reads one layer. It stops just past the size limit, which Load then reports.
func Read(name string, r io.Reader) (Layer, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))

	return Layer{Name: name, Data: data}, err
}

// ReadDir reads a config directory: config.yaml, then the patches in patches/.
// With no config.yaml it returns no layers, and no error unless the file is there under another name.
func ReadDir(dir string) ([]Layer, Problems) {
	var r reporter

	base := filepath.Join(dir, "config.yaml")

	if _, err := os.Lstat(base); errors.Is(err, fs.ErrNotExist) {
		for _, other := range []string{"config.yml", "config.json", "config.yaml.txt"} {
			if _, err := os.Lstat(filepath.Join(dir, other)); err == nil {
				r.fail(codeIgnoredFile, Position{File: filepath.Join(dir, other)}, nil, "this file is not read", "rename it to config.yaml")
			}
		}

		return nil, r.problems
	}

	layers := r.readFile(base, nil)
	patches := filepath.Join(dir, "patches")

	if _, err := os.Lstat(patches); !errors.Is(err, fs.ErrNotExist) {
		layers = r.readPatches(patches, layers)
	}

	return layers, r.problems
}

// ReadPatches reads a directory's *.yaml, *.yml and *.json files in name order.
func ReadPatches(dir string) ([]Layer, Problems) {
	var r reporter

	layers := r.readPatches(dir, nil)
	if len(layers) == 0 && r.errors == 0 {
		r.add(SeverityNote, codeNoEffect, Position{File: dir}, nil, "there are no patches in this directory", "")
	}

	return layers, r.problems
}

func (r *reporter) readPatches(dir string, layers []Layer) []Layer {
	entries, err := os.ReadDir(dir)
	if err != nil {
		r.unreadable(dir, err)
	}

	var names []string

	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())

		switch {
		case strings.HasPrefix(entry.Name(), "."): // editors and version control keep their files here
		case !utf8.ValidString(entry.Name()):
			r.unreadable(strings.ToValidUTF8(name, "?"), errors.New("its name is not UTF-8"))
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			names = append(names, name)
		default:
			r.add(SeverityNote, codeIgnoredFile, Position{File: name}, nil, "not read as a patch", "a patch is a file whose name ends in .yaml, .yml or .json")
		}
	}

	if !r.allowsPatches(len(names), dir) {
		return layers
	}

	for _, name := range names {
		layers = r.readFile(name, layers)
	}

	return layers
}

func (r *reporter) allowsPatches(count int, where string) bool {
	if count > maxPatches {
		r.fail(codeLimit, Position{File: where}, nil, fmt.Sprintf("%d patches are over the limit of 1,000", count), "combine some of them")
	}

	return count <= maxPatches
}

func (r *reporter) readFile(name string, layers []Layer) []Layer {
	// Opening a pipe would block the daemon for good.
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		r.unreadable(name, errors.New("not a regular file"))

		return layers
	}

	file, err := os.Open(name)
	if err != nil {
		r.unreadable(name, err)

		return layers
	}

	defer func() { _ = file.Close() }()

	layer, err := Read(name, file)
	if err != nil {
		r.unreadable(name, err)
	}

	return append(layers, layer)
}

func (r *reporter) unreadable(name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}

	r.fail(codeUnreadable, Position{File: name}, nil, "cannot be read: "+err.Error(), "make it readable, or move it away")
}
