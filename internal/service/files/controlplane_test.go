package files

import (
	"testing"
	"time"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestAControlPlanesCAIsNeverChanged(t *testing.T) {
	l := ensure.Value(launch.New(k8s.KubeletSpecSpec{Args: []string{"--hostname-override=a", "--kubeconfig=k"}}, k8s.KubeletSecretsSpec{CA: testpki.NewCA("other").PEM}, nil))

	for _, sign := range []string{kubelet.ManifestsDir + "/etcd.yaml", kubelet.ManifestsDir + "/kube-apiserver.yaml", "/etc/kubernetes/pki/apiserver.key"} {
		tree := Tree{Root: t.TempDir()}
		for _, name := range []string{sign, kubelet.ClientCAPath} {
			ensure.Value(fsutil.WriteFile(tree.path(name), []byte("kubeadm's"), 0o600))
		}

		ensure.Value(tree.Prepare(l, "", time.Now()))
		require.NoError(t, tree.Restore(Snapshot{kubelet.ClientCAPath: {Data: []byte("older")}}))
		require.NoError(t, tree.Leave("reset"))

		assert.Equal(t, sign, tree.ControlPlaneFile())
		assert.Equal(t, "kubeadm's", string(tree.read(kubelet.ClientCAPath)), sign)
	}
}
