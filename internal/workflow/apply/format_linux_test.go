package apply_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/config"
)

// testdata/format-1 is a config directory, and a state directory with each kind of record in format 1. Never change it.
func TestStateInFormat1StillOpens(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		require.NoError(t, os.CopyFS(n.configDir, os.DirFS("testdata/format-1/config")))
		require.NoError(t, os.CopyFS(n.stateDir, os.DirFS("testdata/format-1/state")))

		lock, err := statedir.Open(n.stateDir)
		require.NoError(t, err)
		require.NoError(t, lock.Close())

		machine := &host.Machine{StateDir: n.stateDir, JoinedName: func() string { return "node" }}
		hostname, err := machine.Hostname()
		require.NoError(t, err)
		assert.Equal(t, "node.example [192.0.2.10]", fmt.Sprint(hostname.JoinedAs, " ", machine.AddressesInUse()))

		n.start()
		assert.True(t, n.supervisor.Paused())

		last, err := n.supervisor.LastLaunch()
		require.NoError(t, err)
		assert.Equal(t, "be9c7fa0a2e9be5b52ff37390a91566c", last.Digest, "an upgrade of the agent would restart every kubelet")
		assert.Equal(t, "superseded superseded superseded rolled-back unconfirmed", n.history())
		assert.Contains(t, kit.Get[*config.Revision](n.Runtime, "4").TypedSpec().Reason, "unlucky")
		assert.Contains(t, n.loop.RolloutStatus().Patches(t.Context()), "pods")

		require.NoError(t, n.supervisor.Send(t.Context(), service.Resume))
		n.Advance(time.Second)
		n.runs(5, 5)
		n.expect(apply.Request{Cause: apply.Confirm}, apply.Applied, 5, "")
		assert.Equal(t, maxPods(5), tree(n.configDir)["patches/a.yaml"])
		assert.Contains(t, n.drift(), "a staged change of later.yaml")

		n.reboot()
		n.runs(6, 6)
		n.expect(apply.Request{Cause: apply.Rollback, Target: 2}, apply.Applied, 7, "")
		n.runs(7, 2)
	})
}
