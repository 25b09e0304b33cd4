package internal_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/keelson-project/keelson/"

// list returns a line of words for each package, with our module's path cut from them.
func list(t *testing.T, format string, packages string) [][]string {
	command := exec.CommandContext(t.Context(), "go", "list", "-f", format, packages)
	command.Dir, command.Env = "..", append(command.Environ(), "GOOS=linux")

	out, err := command.Output()
	require.NoError(t, err)

	var lines [][]string
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.Fields(strings.ReplaceAll(line, module, "./")))
	}

	require.NotEmpty(t, lines)

	return lines
}

func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

// mayImport says which of our folders a package may import from. docs/architecture.md has the same table.
func mayImport(path string) []string {
	public := []string{"./api", "./resources", "./pkg/machineconfig", "./pkg/kubelet", "./pkg/client"}

	switch {
	case within(path, "./api"):
		return nil
	case within(path, "./resources"):
		return []string{"./resources"}
	case within(path, "./pkg/agent", "./pkg/controllertest", "./internal", "./hack"):
		return append(public, "./internal")
	case within(path, "./pkg"):
		return []string{"./api", "./resources", "./pkg/internal", strings.Join(strings.Split(path, "/")[:3], "/")}
	case within(path, "./cmd"):
		return []string{"./pkg/agent", "./internal/cli"}
	default:
		return nil
	}
}

func TestImportRules(t *testing.T) {
	for _, line := range list(t, `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		for _, imported := range line[1:] {
			if strings.HasPrefix(imported, "./") {
				assert.True(t, within(imported, mayImport(line[0])...), "%s may not import %s", line[0], imported)
			}
		}
	}
}

func TestTheBinariesStayLight(t *testing.T) {
	never := []string{"testing", "./internal/sandbox", "./internal/e2e", "k8s.io/kubernetes", "k8s.io/client-go/kubernetes"}

	for binary, banned := range map[string][]string{
		"./cmd/keelson":  append([]string{"github.com/containerd/containerd", "./internal/service"}, never...),
		"./cmd/keelsond": append([]string{"./internal/cli"}, never...),
	} {
		for _, linked := range list(t, `{{join .Deps " "}}`, binary)[0] {
			assert.False(t, within(linked, banned...), "%s links %s", binary, linked)
		}
	}
}
