package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
	"time"
)

func (b build) archiveName() string {
	return fmt.Sprintf("keelson_%s_%s_%s", b.version[1:], b.os, b.arch)
}

// tarball lists no directories, so that unpacking it into /usr/local leaves their owners and modes alone.
func tarball(b build) (string, []byte, error) {
	content, err := tarGz(b.at("/usr/local").under(b.archiveName()+"/"), b.date)

	return b.archiveName() + ".tar.gz", content, err
}

// tarGz takes a name that ends in a slash for a directory.
func tarGz(files tree, date time.Time) ([]byte, error) {
	var archive bytes.Buffer

	writer := tar.NewWriter(&archive)

	for _, name := range files.names() {
		header := &tar.Header{Name: name, Size: int64(len(files[name])), Mode: int64(modeOf(name)), ModTime: date, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		if strings.HasSuffix(name, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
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

func zipFile(b build) (string, []byte, error) {
	var archive bytes.Buffer

	writer := zip.NewWriter(&archive)
	files := tree{"keelson.exe": b.files["bin/keelson.exe"], "LICENSE": b.files[licence], "keelson.ps1": b.files["share/doc/keelson/keelson.ps1"]}

	var failures error

	for _, name := range files.names() {
		entry, err := writer.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: b.date})
		if err == nil {
			_, err = entry.Write(files[name])
		}

		failures = errors.Join(failures, err)
	}

	failures = errors.Join(failures, writer.Close())

	return b.archiveName() + ".zip", archive.Bytes(), failures
}
