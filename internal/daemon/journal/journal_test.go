//go:build linux

package journal

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
)

func TestEachLineIsOneEntryWithItsPriority(t *testing.T) {
	const header = "0101 00:00:00.000000 1 a.go:1] "

	f := New(t.TempDir(), strings.NewReplacer("hunter2", "***").Replace, zap.NewNop())

	for _, c := range [][2]string{
		{"plain", "<6>"},
		{"W" + header + "value=<", "<4>"},
		{"\tcontinued", "<4>"},
		{"I" + header, "<6>"},
		{"E" + header, "<3>"},
		{"F" + header, "<2>"},
		{`{"ts":1,"msg":"a","v":0}`, "<6>"},
		{"<0>not a priority", "<6>"},
		{`{"ts":1,"msg":"a"}`, "<3>"},
		{"panic: oops", "<2>"},
		{"", "<2>"},
		{kubeletlog.Gap, "<4>"},
	} {
		assert.Equal(t, c[1]+c[0]+"\n", string(f.format(c[:1])))
	}

	assert.Equal(t, "<4>a ***\n", string(f.format([]string{"a\x00 hunter2"})))
	assert.Less(t, len(f.format([]string{strings.Repeat("é", 30<<10)})), 48<<10)
}

// This runs the unit's script without systemd.
func TestTheRelayPassesLinesOnAndThenRotates(t *testing.T) {
	stateDir := filepath.Join(t.TempDir(), "it's $here")
	f, log, fifoName := New(stateDir, strings.ToUpper, zap.NewNop()), kubeletlog.In(stateDir), filepath.Join(stateDir, "fifo")

	fifo, err := openFIFO(fifoName)
	require.NoError(t, err)

	kubelet, err := log.Open()
	require.NoError(t, err)

	defer func() { _ = kubelet.Close() }()

	limited, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	relay := exec.CommandContext(limited, "/bin/sh", "-c", relayScript)
	relay.Env = append(os.Environ(), relayEnvironment(fifoName, stateDir)...)
	relay.Env = append(relay.Env, "JOURNAL_STREAM=1:1")

	output, err := relay.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, relay.Start())

	ctx, stop := context.WithCancel(limited)
	ended, entries := make(chan error), bufio.NewScanner(output)

	go func() { ended <- f.follow(ctx, fifo) }()

	for _, line := range []string{"one", "two"} {
		_, err = kubelet.WriteString(line + "\n")
		require.NoError(t, err)
		require.True(t, entries.Scan())
		assert.Equal(t, "<6>"+strings.ToUpper(line), entries.Text())
	}

	stop()
	require.ErrorIs(t, <-ended, context.Canceled)

	require.NoError(t, kubelet.Truncate(3*kubeletlog.MaxSize))
	require.NoError(t, fifo.Close())
	require.NoError(t, relay.Wait(), "it ends, since there is no kubelet")

	assert.Zero(t, log.Size())
	assert.EqualValues(t, 2*kubeletlog.MaxSize, (log + ".1").Size())
}

func TestTheRelayGoesOnAfterAFailedRotation(t *testing.T) {
	// Here mv always fails, and sleep fills the log the first time, and ends the loop the second time.
	const stubs = `mv() { false; }; sleep() { mkdir "$LOG.slept" && truncate -s "$MAX_SIZE" "$LOG"; }` + "\n"

	for _, runner := range []string{"process", "container"} {
		stateDir := t.TempDir()
		log := kubeletlog.In(stateDir)

		kubelet, err := log.Open()
		require.NoError(t, err)
		require.NoError(t, errors.Join(kubelet.Truncate(kubeletlog.MaxSize), kubelet.Close()))

		// With this variable, the script takes itself for the kubelet.
		relay := exec.CommandContext(t.Context(), "/bin/sh", "-c", stubs+relayScript)
		relay.Env = append(relayEnvironment(os.DevNull, stateDir), "PATH="+os.Getenv("PATH"), "KEELSON_OWNER="+runner+":"+stateDir)
		require.NoError(t, relay.Run())

		assert.DirExists(t, string(log)+".slept", runner)
		assert.Zero(t, log.Size(), runner)
	}
}
