//go:build linux

package process_test

import (
	"os"
	"strings"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/service/runner/process"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

const script = "#!/bin/sh\necho Kubernetes v1.34.3; exit 0\n"

// pinned is a pinned script, and a Backend of an agent that has started since.
type pinned struct {
	*process.Backend
	config.Pin

	t *testing.T
}

func pinScript(t *testing.T) *pinned {
	p := &pinned{Backend: &process.Backend{StateDir: t.TempDir()}, Pin: config.Pin{Source: t.TempDir() + "/kubelet"}, t: t}
	p.write(p.Source, script)

	pin, err := p.pin(config.Pin{})
	require.NoError(t, err)

	return &pinned{&process.Backend{StateDir: p.StateDir}, pin, t}
}

func (p *pinned) pin(current config.Pin) (config.Pin, error) {
	var c machineconfig.Config

	c.Host.KubeletBinary = p.Source

	return p.Backend.Pin(p.t.Context(), &c, current, func(string) {})
}

func (p *pinned) launch() *launch.Launch {
	return &launch.Launch{Spec: k8s.KubeletSpecSpec{Binary: p.Binary}}
}

func (p *pinned) prepare() error { return p.Prepare(p.t.Context(), p.launch()) }

func (p *pinned) write(name, text string) {
	require.NoError(p.t, os.WriteFile(name, []byte(text), 0o755))
}

func (p *pinned) content() string {
	text, _ := os.ReadFile(p.Binary)

	return string(text)
}

func (p *pinned) warnings() string {
	return strings.Join(xslices.Map(statedir.RepairsIn(p.StateDir).Recent(), statedir.Repair.Warning), "")
}

// corrupt changes the copy's content, but not its metadata.
func (p *pinned) corrupt(text string) {
	info, err := os.Stat(p.Binary)
	require.NoError(p.t, err)
	p.write(p.Binary, text)
	require.NoError(p.t, os.Chtimes(p.Binary, info.ModTime(), info.ModTime()))
}

func TestADamagedCopyIsRestoredFromItsSource(t *testing.T) {
	for name, damage := range map[string]func(*pinned){
		"truncated": func(p *pinned) { p.corrupt(script[:12]) },
		"removed":   func(p *pinned) { require.NoError(t, os.Remove(p.Binary)) },
	} {
		for _, repair := range []func(*pinned) error{
			(*pinned).prepare,
			func(p *pinned) error { _, err := p.pin(p.Pin); return err },
			func(p *pinned) error { _, err := p.pin(config.Pin{}); return err },
		} {
			p := pinScript(t)
			damage(p)
			require.NoError(t, repair(p), name)
			assert.Equal(t, script, p.content(), name)
			assert.Contains(t, p.warnings(), "it was restored from "+p.Source, name)
		}
	}
}

func TestAnIntactCopyThatLostItsModeNeedsNoSource(t *testing.T) {
	p := pinScript(t)
	require.NoError(t, os.Chmod(p.Binary, 0o644))
	require.NoError(t, os.Remove(p.Source))
	require.NoError(t, p.prepare())

	info, err := os.Stat(p.Binary)
	require.NoError(t, err)
	assert.EqualValues(t, 0o755, info.Mode())
}

func TestADamagedCopyIsNeverReplacedByAnotherKubeletUnasked(t *testing.T) {
	p := pinScript(t)
	p.write(p.Binary, "")
	p.write(p.Source, script+"# upgraded\n")

	require.ErrorContains(t, p.prepare(), "run `keelson apply --upgrade-kubelet`")
	assert.FileExists(t, p.Binary+".aside")

	_, err := p.pin(p.Pin)
	require.ErrorContains(t, err, p.Source+" no longer has that kubelet")
	assert.True(t, p.Superseded(t.Context(), p.Pin))

	p.write(p.Source, script)
	require.NoError(t, p.prepare())
	assert.Equal(t, script, p.content())
}

func TestACopyWithUnchangedMetadataIsReadOnlyAfterACrash(t *testing.T) {
	for text, restored := range map[string]bool{
		strings.Replace(script, "exit 0", "exit 1", 1): false,
		strings.Replace(script, "exit 0", "exit 2", 1): true,
		strings.Repeat("\x00", len(script)):            true,
	} {
		p := pinScript(t)
		p.corrupt(text)
		require.NoError(t, p.prepare())
		require.Equal(t, text, p.content())

		if kubelet, err := p.Start(t.Context(), p.launch()); err == nil {
			_, err = kubelet.Wait(t.Context())
			require.NoError(t, err)
		}

		require.NoError(t, p.prepare())
		assert.Equal(t, restored, p.content() == script, text)
	}
}

func TestACopyWithoutARecordIsVerifiedAndKept(t *testing.T) {
	p := pinScript(t)
	require.NoError(t, os.RemoveAll(p.StateDir+"/verified"))
	require.NoError(t, os.Remove(p.Source))

	require.NoError(t, p.prepare())
	assert.Equal(t, script, p.content())
	assert.Empty(t, p.warnings())
}

func TestAFileOutsideTheStateDirectoryIsNeverMoved(t *testing.T) {
	p := pinScript(t)
	p.Binary = p.Source

	require.NoError(t, p.prepare())
	assert.Equal(t, script, p.content())
}
