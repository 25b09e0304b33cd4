package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWindowsZipHoldsTheCLIAndItsLicences(t *testing.T) {
	data, err := windowsZip(tree{
		"bin/keelson.exe":                       nil,
		"share/doc/keelson/LICENSE":             nil,
		"share/doc/keelson/THIRD_PARTY_NOTICES": nil,
		"share/doc/keelson/keelson.ps1":         nil,
		"share/man/man1/keelson.1":              nil,
	}, time.Unix(1e9, 0))
	require.NoError(t, err)

	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)

	names, err := fs.Glob(archive, "*")
	require.NoError(t, err)
	assert.Equal(t, []string{"LICENSE", "THIRD_PARTY_NOTICES", "keelson.exe", "keelson.ps1"}, names)
}
