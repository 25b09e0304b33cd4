//go:build linux

package container

import (
	"os"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestTheFallbackMountsWhatTheImageWouldHide(t *testing.T) {
	link := t.TempDir() + "/key"
	require.NoError(t, os.Symlink("/usr/share", link))

	l, err := launch.New(k8s.KubeletSpecSpec{
		Args:   []string{"--config-dir=/usr/local/etc/kubelet.d"},
		Config: k8s.Document(`{"tlsCertFile": "/opt/tls/crt", "tlsPrivateKeyFile": "` + link + `/keys/key", "resolvConf": "/usr/resolv.conf", "podLogsDir": "/srv/logs"}`),
	}, k8s.KubeletSecretsSpec{}, nil)
	require.NoError(t, err)

	paths := usedPaths(l, cri.Info{RootDir: "/opt/containerd"})
	want := []string{"/lib/modules", "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/", "/usr/local/etc/kubelet.d", "/usr/share/keys", "/usr/resolv.conf"}

	assert.Equal(t, xslices.ToSet(want), xslices.ToSet(xslices.Filter(paths, fallback{}.ofImage)))
	assert.Equal(t, xslices.ToSet(append(want, "/opt/cni", "/opt/tls", "/opt/containerd")), xslices.ToSet(xslices.Filter(paths, fallback{keepOpt: true}.ofImage)))
}
