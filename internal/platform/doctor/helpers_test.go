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

// specOf is kubelet 1.34's, with the fields given as JSON but without the outer braces.
func specOf(fields string, args ...string) k8s.KubeletSpecSpec {
	return k8s.KubeletSpecSpec{Version: "1.34.3", Config: k8s.Document("{" + fields + "}"), Args: args}
}

func subjectOf(t *testing.T, spec k8s.KubeletSpecSpec) *subject {
	t.Helper()

	s, err := newSubject(Target{Spec: spec})
	require.NoError(t, err)

	return s
}

// machineOf lays out files. One whose text starts with "-> " is a link, and with "#!" a program.
func machineOf(tb testing.TB, files map[string]string) machine {
	tb.Helper()

	m := machine{root: tb.TempDir()}

	for name, text := range files {
		require.NoError(tb, os.MkdirAll(filepath.Dir(m.root+name), 0o755))

		switch target, isLink := strings.CutPrefix(text, "-> "); {
		case isLink:
			require.NoError(tb, os.Symlink(target, m.root+name))
		case strings.HasPrefix(text, "#!"):
			require.NoError(tb, os.WriteFile(m.root+name, []byte(text), 0o755))
		default:
			require.NoError(tb, os.WriteFile(m.root+name, []byte(text), 0o644))
		}
	}

	return m
}

// row is a verdict, and a pattern for it as "result: message => fix".
type row struct {
	got  verdict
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
