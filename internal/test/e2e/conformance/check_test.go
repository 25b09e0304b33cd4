//go:build e2e

package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// TestCheckAgrees relies on Build rendering bad settings as they were written. If it
// dropped one, the binary would accept what Build refuses, and the test would fail.
func TestCheckAgrees(t *testing.T) {
	settings := load(t, "checked.yaml")
	require.GreaterOrEqual(t, len(settings), 150)

	eachKubelet(t, func(t *testing.T, version, binary string) {
		var refused, located int

		for _, s := range settings {
			in := s.inputs(t, version)
			spec, ours := kubelet.Build(in)

			theirs, err := vet.Check(t.Context(), binary, in, spec)
			require.NoError(t, err, "%v", s)

			if theirs.Err() == nil {
				assert.True(t, s.Stricter || ours.Err() == nil, "false positive: %v\n%v", s, ours.Err())
				assertIgnoredFieldsAgree(t, s, ours, theirs)

				continue
			}

			assert.Error(t, ours.Err(), "missed: %v\n%v", s, theirs.Err())

			if refused++; len(theirs[len(theirs)-1].Path) > 2 {
				located++
			}
		}

		t.Logf("%d settings: the binary refused %d, and %d of its errors were traced to a key", len(settings), refused, located)
		assert.Greater(t, refused, len(settings)/3)
		assert.Less(t, refused, len(settings)*2/3)
		assert.Greater(t, located, refused*9/10)
	})
}

// assertIgnoredFieldsAgree compares the fields that we call too new or unknown with those
// that the binary says it skipped.
func assertIgnoredFieldsAgree(t *testing.T, s setting, ours, theirs kubelet.Findings) {
	paths := func(findings kubelet.Findings, codes ...string) (paths []string) {
		for _, f := range findings {
			if slices.Contains(codes, f.Code) {
				paths = append(paths, strings.Join(f.Path, "."))
			}
		}

		return paths
	}

	assert.ElementsMatch(t, paths(theirs, vet.CodeIgnored), paths(ours, "too-new", "unknown-key"), "ignored fields of %v", s)
}
