package service_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
)

func TestAdmitRefusesWhileTheLaunchRecordIsDamaged(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		l := h.kubelets[0].launch
		require.NoError(t, a.Admit(t.Context(), l))

		h.write("/launch.json", "")
		require.ErrorContains(t, a.Admit(t.Context(), l), "launch.json")
	})
}

func TestADamagedLaunchRecordIsRewritten(t *testing.T) {
	for name, damage := range map[string]func(*fakeHost, *agent){
		"emptied": func(h *fakeHost, _ *agent) { h.write("/launch.json", "") },
		"removed": func(h *fakeHost, _ *agent) { require.NoError(h.t, os.Remove(h.root+"/launch.json")) },
		"emptied while paused": func(h *fakeHost, a *agent) {
			a.send(service.Pause)
			h.write("/launch.json", "")
		},
		"emptied while the agent is down": func(h *fakeHost, a *agent) {
			a.stop()
			h.write("/launch.json", "")
			h.startAgent().run(spec(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			started(t, func(t *testing.T, h *fakeHost, a *agent) {
				a.Advance(6 * time.Second)
				damage(h, a)
				a.Advance(6 * time.Second)

				last, err := a.LastLaunch()
				require.NoError(t, err)
				require.NotNil(t, last)
				assert.Equal(t, h.kubelets[0].info.Digest, last.Digest)
				assert.Len(t, h.kubelets, 1)
			})
		})
	}
}

func TestDamagedOverridesAreReportedWithTheRemedy(t *testing.T) {
	h := newHost(t)
	h.write("/orders.json", "")

	_, err := service.New(service.Deps{Files: files.Tree{Root: h.root}, StateDir: h.root})
	require.ErrorContains(t, err, h.root+"/orders.json is damaged")
	require.ErrorContains(t, err, "remove it")
}

func TestTheBootIDKeepsItsStoredFormat(t *testing.T) {
	h := newHost(t)
	h.write("/proc/sys/kernel/random/boot_id", "1b4e28ba\n")

	supervisor, err := service.New(service.Deps{Files: files.Tree{Root: h.root}, StateDir: h.root})
	require.NoError(t, err)
	assert.Equal(t, "boot 1b4e28ba", supervisor.BootID())

	h.write("/proc/1/stat", "1 (a) b) S 0 1 1 0 -1 4 5 6 7 8 9 10 11 12 20 0 1 0 4242 1 2 3 4 5 6 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n")
	assert.Equal(t, "boot 1b4e28ba 4242", supervisor.BootID())
}
