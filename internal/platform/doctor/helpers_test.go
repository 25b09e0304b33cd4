package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// specOf returns a spec for kubelet 1.34. The fields are JSON without the outer braces.
func specOf(fields string, args ...string) k8s.KubeletSpecSpec {
	return k8s.KubeletSpecSpec{Version: "1.34.3", Config: k8s.Document("{" + fields + "}"), Args: args}
}

type files = map[string]string

// checkerOf checks a spec against a host that has only these files.
func checkerOf(t *testing.T, spec k8s.KubeletSpecSpec, contents files) *checker {
	t.Helper()

	c, err := newChecker(t.Context(), Target{Spec: spec})
	require.NoError(t, err)

	c.host = hostOf(t, contents)

	return withRuntime(c, runtimeFacts{})
}

// withRuntime returns a copy of c that gets this response from the container runtime.
func withRuntime(c *checker, runtime runtimeFacts) *checker {
	changed := *c
	changed.runtime = func() runtimeFacts { return runtime }

	return &changed
}

// hostOf creates files. Content that starts with "-> " makes a symlink, and with "#!" an executable.
func hostOf(tb testing.TB, contents files) hostFS {
	tb.Helper()

	h := hostFS{root: tb.TempDir()}

	for name, text := range contents {
		require.NoError(tb, os.MkdirAll(filepath.Dir(h.root+name), 0o755))

		switch target, isLink := strings.CutPrefix(text, "-> "); {
		case isLink:
			require.NoError(tb, os.Symlink(target, h.root+name))
		case strings.HasPrefix(text, "#!"):
			require.NoError(tb, os.WriteFile(h.root+name, []byte(text), 0o755))
		default:
			require.NoError(tb, os.WriteFile(h.root+name, []byte(text), 0o644))
		}
	}

	return h
}

// row is a check's findings, and a pattern for their summary as "result: message => fix".
type row struct {
	got  findings
	want string
}

func assertRows(t *testing.T, rows map[string]row) {
	t.Helper()

	for name, r := range rows {
		spec := r.got.summary()
		assert.Regexp(t, "^"+r.want, string(spec.Result)+": "+spec.Message+" => "+spec.Fix, name)

		if spec.Result == host.CheckFailed || spec.Result == host.CheckWarning {
			assert.NotEmpty(t, spec.Fix, name)
		}
	}
}
