package machineconfig_test

import (
	"flag"
	"testing"

	"github.com/siderolabs/gen/ensure"
)

// The property tests use a fixed seed. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	ensure.NoError(flag.Set("rapid.seed", "1"))
	ensure.NoError(flag.Set("rapid.checks", "500"))
	ensure.NoError(flag.Set("rapid.nofailfile", "true"))
	m.Run()
}
