//go:build linux

package surface_test

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	flag.Bool("update", false, "add new lines to the records")
	m.Run()
}

func updating() bool { return flag.Lookup("update").Value.String() == "true" }

// run runs the go command in the module's root, with the same build cache as `make build`.
func run(t *testing.T, args ...string) string {
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Env, command.Stderr = "../../..", append(command.Environ(), "CGO_ENABLED=0"), os.Stderr

	out, err := command.Output()
	require.NoError(t, err)

	return string(out)
}

func missing(from, lines []string) []string {
	return xslices.Filter(lines, func(line string) bool {
		_, found := slices.BinarySearch(from, line)

		return !found
	})
}

// Each line of a record is one compatibility promise. -update adds lines. It never removes one,
// and the test still fails if a recorded line is gone.
func TestThePublicSurfaceOnlyGrows(t *testing.T) {
	for name, describe := range map[string]func(*testing.T) []string{
		"go": goNames, "proto": protos, "resources": resourceTypes, "commands": commandLines, "json": jsonKeys,
	} {
		t.Run(name, func(t *testing.T) {
			file, now := "testdata/"+name+".txt", slices.Compact(slices.Sorted(slices.Values(describe(t))))
			require.NotEmpty(t, now)

			text, err := os.ReadFile(file)
			require.NoError(t, err, "-update must not recreate a deleted record")

			promised := slices.Sorted(strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == '\n' }))
			added := missing(promised, now)

			assert.Empty(t, missing(now, promised), "these were released and must stay; restore them, and add new ones instead")

			if !updating() {
				assert.Empty(t, added, "these would become part of the stable surface; if that is intended, run `make generate`")
			} else {
				all := slices.Sorted(slices.Values(append(promised, added...)))
				require.NoError(t, os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644))
			}
		})
	}
}
