package systemd_test

import (
	"testing"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/systemd"
)

const packaged = "/usr/lib/systemd/system/kubelet.service"

func commandOf(t *testing.T, files map[string]string) (systemd.Command, error) {
	root := t.TempDir()
	for name, text := range files {
		ensure.Value(fsutil.WriteFile(root+name, []byte(text), 0o644))
	}

	return systemd.Unit{Root: root}.MaskedCommand("host")
}

func TestMaskedCommand(t *testing.T) {
	command, err := commandOf(t, map[string]string{
		packaged: "[Service]\nExecStart=/usr/bin/kubelet\n",
		packaged + ".d/10-kubeadm.conf": `[Service]
Environment="ACCESS=--kubeconfig=/k --bootstrap-kubeconfig=/b" EXTRA=--overridden
EnvironmentFile=-/flags.env
EnvironmentFile=-/missing
EnvironmentFile=/default
ExecStart=
ExecStart=-/usr/bin/kubelet $ACCESS $KUBEADM \
# a comment within the line
  $EXTRA $UNSET --root-dir=${ROOT}/k --hostname-override=%H '--eviction-hard=nodefs.available<5%%'
`,
		packaged + ".d/20-local.conf":                         "[Service]\nEnvironment=ROOT=/hidden\nExecStart=/hidden\n",
		"/etc/systemd/system/kubelet.service.d/20-local.conf": "[Service]\nEnvironment=ROOT=/srv\nWorkingDirectory=-/work\n",
		"/flags.env": `KUBEADM="--a=1 --b=\"two words\""`,
		"/default":   "# EXTRA=--no\nEXTRA=--c=3 \\\n  --d='' \n",
	})
	require.NoError(t, err)
	assert.Equal(t, systemd.Command{Dir: "/work", Args: []string{
		"/usr/bin/kubelet", "--kubeconfig=/k", "--bootstrap-kubeconfig=/b", "--a=1", "--b=two words", "--c=3", "--d=",
		"--root-dir=/srv/k", "--hostname-override=host", "--eviction-hard=nodefs.available<5%",
	}}, command)

	command, err = commandOf(t, map[string]string{packaged: "ExecStart=/packaged", "/etc/systemd/system/kubelet.service.keelson-aside": "ExecStart=/own"})
	require.NoError(t, err)
	assert.Equal(t, systemd.Command{Dir: "/", Args: []string{"/own"}}, command)
}

func TestMaskedCommandRefusesToGuess(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "exactly one ExecStart",
		"ExecStart=/k --name=%m":              "cannot expand",
		`ExecStart=/k --name=\x41`:            "cannot expand",
		"ExecStart=/k\nEnvironmentFile=/gone": "needs /gone",
	} {
		_, err := commandOf(t, map[string]string{packaged: text})
		assert.ErrorContains(t, err, want)
	}
}
