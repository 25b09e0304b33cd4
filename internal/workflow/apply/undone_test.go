package apply_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestARefusedEditIsBlamedUntilItIsUndone(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("patches/bad.yaml", "machine: [")
		n.expect(applyRequest(), apply.Refused, 1, "bad.yaml")
		n.Advance(time.Minute)
		n.status(runtime.ControllerInvalid, "bad.yaml")

		require.NoError(t, os.Remove(filepath.Join(n.configDir, "patches/bad.yaml")))
		n.Advance(10 * time.Second)
		n.status(runtime.ControllerReady, "")
	})
}

func TestARequestDoesNotHideThatAnEditWasUndone(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("patches/bad.yaml", "machine: [")
		n.expect(applyRequest(), apply.Refused, 1, "bad.yaml")
		n.Advance(time.Second)

		require.NoError(t, os.Remove(filepath.Join(n.configDir, "patches/bad.yaml")))
		n.expect(patch("worse", "machine: {"), apply.Refused, 1, "worse")
		n.Advance(10 * time.Second)
		n.status(runtime.ControllerReady, "")
	})
}
