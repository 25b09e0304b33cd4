package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// tarball puts files under dir. It has no directory entries, so that unpacking it into /usr/local
// does not change the owners and modes of the directories there.
func tarball(dir string, files tree, date time.Time) ([]byte, error) {
	var archive bytes.Buffer

	writer := tar.NewWriter(&archive)

	for _, name := range files.names() {
		header := &tar.Header{Name: dir + "/" + name, Size: int64(len(files[name])), Mode: 0o644, ModTime: date, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		if strings.HasPrefix(name, "bin/") {
			header.Mode = 0o755
		}

		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}

		if _, err := writer.Write(files[name]); err != nil {
			return nil, err
		}
	}

	err := writer.Close()

	return gzipped(archive.Bytes()), err
}

func gzipped(content []byte) []byte {
	var packed bytes.Buffer

	// Writing to memory cannot fail.
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(content)
	_ = writer.Close()

	return packed.Bytes()
}

// windowsZip holds the CLI, the licences and the completions for PowerShell, with no directories.
func windowsZip(files tree, date time.Time) ([]byte, error) {
	var archive bytes.Buffer

	writer := zip.NewWriter(&archive)

	for _, name := range files.names() {
		if dir := path.Dir(name); dir != "bin" && dir != "share/doc/keelson" {
			continue
		}

		entry, err := writer.CreateHeader(&zip.FileHeader{Name: path.Base(name), Method: zip.Deflate, Modified: date})
		if err != nil {
			return nil, err
		}

		if _, err := entry.Write(files[name]); err != nil {
			return nil, err
		}
	}

	err := writer.Close()

	return archive.Bytes(), err
}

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
