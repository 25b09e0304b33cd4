package fsutil_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

func TestAReplacedFileKeepsItsLabel(t *testing.T) {
	const attribute, label = "security.selinux", "system_u:object_r:net_conf_t:s0\x00"

	name := t.TempDir() + "/hosts"
	require.NoError(t, os.WriteFile(name, []byte("old"), 0o644))

	if err := unix.Setxattr(name, attribute, []byte(label), 0); err != nil {
		t.Skipf("a label cannot be set here: %v", err)
	}

	_, err := fsutil.WriteFile(name, []byte("new"), 0o644)
	require.NoError(t, err)

	kept := make([]byte, len(label))
	_, err = unix.Getxattr(name, attribute, kept)
	require.NoError(t, err)
	assert.Equal(t, label, string(kept))
}

func TestOnlyNewDirectoriesAreLabelled(t *testing.T) {
	fakes, dir := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(fakes+"/restorecon", []byte("#!/bin/sh\necho \"$2\" >>\"$0.calls\"; exit 1\n"), 0o755))
	t.Setenv("PATH", fakes)

	require.NoError(t, fsutil.MkdirAll(dir+"/a/b", 0o700))
	require.NoError(t, fsutil.MkdirAll(dir+"/a", 0o700))

	calls, err := os.ReadFile(fakes + "/restorecon.calls")
	require.NoError(t, err)
	assert.Equal(t, dir+"/a\n"+dir+"/a/b\n", string(calls))
}
