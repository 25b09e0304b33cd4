//go:build linux

package main

import (
	"bytes"
	"os"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBinariesHoldNoBuildPaths(t *testing.T) {
	source := t.TempDir()
	require.NoError(t, os.CopyFS(source, fstest.MapFS{
		"go.mod":              {Data: []byte("module example.com/small\n")},
		"cmd/keelson/main.go": {Data: []byte("package main\n\nfunc main() {}\n")},
	}))
	t.Chdir(source)
	t.Setenv("GOFLAGS", "-buildvcs=false") // replaces the Makefile's -trimpath

	prefix, err := release{version: "v1.0.0", workDir: t.TempDir()}.compile(t.Context(), "linux", runtime.GOARCH)
	require.NoError(t, err)

	binary, err := os.ReadFile(prefix + "/bin/keelson")
	require.NoError(t, err)
	assert.Zero(t, bytes.Count(binary, []byte(source)), "occurrences of the source directory")
}
