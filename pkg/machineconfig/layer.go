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

// Layer is the base config or one patch, as raw file content.
type Layer struct {
	// Name identifies the layer in positions, and is usually a file path. A layer without a name has no positions.
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Read reads one layer. It stops just past the size limit, which Load then reports.
func Read(name string, r io.Reader) (Layer, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))

	return Layer{Name: name, Data: data}, err
}

// ReadDir reads a config directory: config.yaml, then the patches in patches/. If config.yaml is missing it returns no
// layers, and reports an error only if it finds a similar name, such as config.yml.
func ReadDir(dir string) ([]Layer, Problems) {
	var r dirReader

	base := filepath.Join(dir, "config.yaml")

	if _, err := os.Lstat(base); errors.Is(err, fs.ErrNotExist) {
		for _, other := range []string{"config.yml", "config.json", "config.yaml.txt"} {
			if _, err := os.Lstat(filepath.Join(dir, other)); err == nil {
				r.fail(codeIgnoredFile, Position{File: filepath.Join(dir, other)}, nil, "this file is not read", "rename it to config.yaml")
			}
		}

		return nil, r.problems
	}

	r.readFile(base)

	patches := filepath.Join(dir, "patches")
	if _, err := os.Lstat(patches); !errors.Is(err, fs.ErrNotExist) {
		r.readPatches(patches)
	}

	return r.layers, r.problems
}

// ReadPatches reads a directory's *.yaml, *.yml and *.json files in name order.
func ReadPatches(dir string) ([]Layer, Problems) {
	var r dirReader

	r.readPatches(dir)

	if len(r.layers) == 0 && r.errors == 0 {
		r.add(SeverityNote, codeNoEffect, Position{File: dir}, nil, "there are no patches in this directory", "")
	}

	return r.layers, r.problems
}

// dirReader collects the layers and problems of a directory.
type dirReader struct {
	reporter

	layers []Layer
}

func (r *dirReader) readPatches(dir string) {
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

	if checkPatchCount(&r.reporter, len(names), dir) {
		for _, name := range names {
			r.readFile(name)
		}
	}
}

func checkPatchCount(r *reporter, count int, where string) bool {
	if count > maxPatches {
		r.fail(codeLimit, Position{File: where}, nil, fmt.Sprintf("%d patches are over the limit of 1,000", count), "combine some of them")
	}

	return count <= maxPatches
}

func (r *dirReader) readFile(name string) {
	if layer, err := readRegularFile(name); err != nil {
		r.unreadable(name, err)
	} else {
		r.layers = append(r.layers, layer)
	}
}

func readRegularFile(name string) (Layer, error) {
	// Opening a pipe would block the daemon forever.
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return Layer{}, errors.New("not a regular file")
	}

	file, err := os.Open(name)
	if err != nil {
		return Layer{}, err
	}

	defer func() { _ = file.Close() }()

	return Read(name, file)
}

func (r *dirReader) unreadable(name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}

	r.fail(codeUnreadable, Position{File: name}, nil, "cannot be read: "+err.Error(), "make it readable, or move it away")
}
