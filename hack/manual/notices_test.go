package main

import (
	"debug/buildinfo"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryLinkedModuleHasItsLicence(t *testing.T) {
	bin := t.TempDir()

	build := exec.CommandContext(t.Context(), "go", "build", "-o", bin+"/", "../../cmd/...")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")

	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))

	programs, err := filepath.Glob(bin + "/*")
	require.NoError(t, err)
	require.NotEmpty(t, programs)

	text, err := notices(t.Context(), programs)
	require.NoError(t, err)

	for _, program := range programs {
		info, err := buildinfo.ReadFile(program)
		require.NoError(t, err)

		for _, module := range info.Deps {
			assert.True(t, strings.Contains(text, "\n"+module.Path+"@"+module.Version+"/LICEN"), "the licence of %s", module.Path)
		}
	}

	for _, want := range []string{"Mozilla Public License", "/NOTICE\n", "/third_party/forked/golang/LICENSE\n"} {
		assert.True(t, strings.Contains(text, want), want)
	}

	assert.False(t, strings.Contains(text, "stretchr/testify"), "a module that only tests use")
}
