package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"path"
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
