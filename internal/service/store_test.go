package service_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

func TestAdmitRefusesWhileTheLaunchRecordIsDamaged(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		l := h.started()[0].launch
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
				assert.Equal(t, h.started()[0].info.Digest, last.Digest)
				assert.Len(t, h.started(), 1)
				assert.Equal(t, name != "removed", len(statedir.RepairsIn(h.root).Recent()) == 1)
			})
		})
	}
}

func TestARestartWhilePausedWithADamagedLaunchRecord(t *testing.T) {
	// restartAgent returns a paused agent that cannot read what the running kubelet was started with.
	restartAgent := func(h *fakeHost, a *agent) *agent {
		a.send(service.Pause)
		a.stop()
		h.write("/launch.json", "")

		return h.startAgent()
	}

	t.Run("uses the spec if the kubelet runs that", func(t *testing.T) {
		started(t, func(t *testing.T, h *fakeHost, a *agent) {
			h.write(kubelet.ConfigPath, "edited")

			// The second time, the running kubelet is one that has read the edited file.
			for _, pid := range []int{2, 3} {
				a = restartAgent(h, a)
				a.run(spec(1))
				a.send(service.Restart)
				a.expect(running, pid, "")
			}

			assert.True(t, a.Paused())
			assert.Equal(t, "edited", h.read(kubelet.ConfigPath))
			assert.Contains(t, h.read("/launch.json"), "1.34.1")
		})
	})

	t.Run("is refused otherwise", func(t *testing.T) {
		started(t, func(t *testing.T, h *fakeHost, a *agent) {
			a = restartAgent(h, a)
			a.run(spec(2))
			require.ErrorContains(t, a.sendWithin(time.Minute, service.Restart), "keelson resume")
			a.Advance(time.Minute)
			a.expect(running, 1, "")

			a.send(service.Resume)
			a.expect(running, 2, "")
		})
	})
}

func TestDamagedOverridesAreSetAsideWithAWarningThatLasts(t *testing.T) {
	for _, damaged := range []string{"", "\x00\x00\x00", `{"paused":tr`, `{"paused":true,"stoppedInBoot":1}`} {
		started(t, func(t *testing.T, h *fakeHost, a *agent) {
			a.send(service.Pause)
			a.stop()
			h.write("/orders.json", damaged)

			for range 2 {
				a.stop()
				a = h.startAgent()
				a.run(spec(1))
				a.expect(running, 1, "")
				assert.False(t, a.Paused())
				assert.Contains(t, strings.Join(a.status().Warnings, ""), "orders.json was damaged, and is kept as orders.json.aside; any pause or stop is lost")
			}

			assert.FileExists(t, h.root+"/orders.json.aside")
		})
	}
}

func TestALostPauseIsReportedEvenIfThatCannotBeRecorded(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		a.stop()
		h.write("/orders.json", "")
		h.write("/repairs", "not a directory")

		a = h.startAgent()
		a.run(spec(1))
		assert.Contains(t, strings.Join(a.status().Warnings, ""), "any pause or stop is lost")
	})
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
