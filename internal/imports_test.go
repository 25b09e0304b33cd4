package internal_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/keelson-project/keelson/"

// list returns a line of words for each package, with our module's path cut from them.
func list(t *testing.T, format string, packages string) [][]string {
	// Go's test cache tracks the files that a test reads, but not those that `go list` reads for it.
	for _, folder := range []string{"api", "cmd", "hack", "internal", "pkg", "resources"} {
		require.NoError(t, filepath.Walk("../"+folder, func(_ string, _ fs.FileInfo, err error) error { return err }))
	}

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

// layers has the folders of internal/, lowest first. docs/architecture.md has the same list.
func layers() []string {
	var paths []string
	for name := range strings.FieldsSeq("base engine kubeletconfig plan platform kubeapi service controllers workflow daemon cli test") {
		paths = append(paths, "./internal/"+name)
	}

	return paths
}

// upTo returns a layer and those below it.
func upTo(layer string) []string { return layers()[:slices.Index(layers(), layer)+1] }

// mayImport returns the folders of this module that a package may import.
func mayImport(path string) []string {
	types := []string{"./api", "./resources"}
	libraries := append([]string{"./pkg/machineconfig", "./pkg/kubelet", "./pkg/reconcile"}, types...)
	top := strings.Join(strings.Split(path+"/", "/")[:3], "/")

	switch {
	case within(path, "./api"):
		return nil
	case within(path, "./resources"):
		return []string{"./resources"}
	case within(path, "./internal/base"):
		return []string{top}
	case within(path, "./cmd"):
		return []string{"./pkg/agent", "./internal/cli"}
	case within(path, "./internal/engine", "./pkg/reconcile"):
		return slices.Concat(types, upTo("./internal/engine"))
	case within(path, "./pkg/agent", "./pkg/controllertest"):
		return slices.Concat(libraries, upTo("./internal/daemon"), []string{"./pkg/client"})
	case within(path, "./pkg"):
		return append(types, top, "./pkg/internal", "./internal/base")
	case within(path, "./internal/cli"): // it reaches the daemon through the API alone
		return slices.Concat(libraries, upTo("./internal/kubeapi"), []string{top, "./pkg/client"})
	case within(path, "./internal/test", "./hack"):
		return slices.Concat(libraries, layers(), []string{"./pkg/client"})
	default:
		return slices.Concat(libraries, upTo(top))
	}
}

func TestEveryInternalPackageIsInALayer(t *testing.T) {
	for _, line := range list(t, "{{.ImportPath}}", "./internal/...") {
		assert.True(t, line[0] == "./internal" || within(line[0], layers()...), "%s is in no layer", line[0])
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
	never := []string{"testing", "./internal/test", "k8s.io/kubernetes", "k8s.io/client-go/kubernetes"}

	for binary, banned := range map[string][]string{
		"./cmd/keelson":  append([]string{"github.com/containerd/containerd", "./internal/service"}, never...),
		"./cmd/keelsond": append([]string{"./internal/cli"}, never...),
	} {
		for _, linked := range list(t, `{{join .Deps " "}}`, binary)[0] {
			assert.False(t, within(linked, banned...), "%s links %s", binary, linked)
		}
	}
}
