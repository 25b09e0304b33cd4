package main

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// tree holds the contents of files by their relative paths, such as bin/keelson.
type tree map[string][]byte

func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

func readTree(dir string) (tree, error) {
	t, files := tree{}, os.DirFS(dir)

	return t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t[name], err = fs.ReadFile(files, name)
		}

		return err
	})
}

func (t tree) write(dir string) error {
	for name, content := range t {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, content, 0o644)); err != nil {
			return err
		}
	}

	return nil
}
