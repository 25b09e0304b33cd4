package machineconfig_test

import (
	"flag"
	"testing"

	"github.com/siderolabs/gen/ensure"
)

// The property tests are seeded; -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	ensure.NoError(flag.Set("rapid.seed", "1"))
	ensure.NoError(flag.Set("rapid.checks", "500"))
	ensure.NoError(flag.Set("rapid.nofailfile", "true"))
	m.Run()
}
