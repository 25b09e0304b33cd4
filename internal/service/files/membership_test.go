package files

import (
	"os"
	"path/filepath"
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

func TestAnIdentityIsNeverRestoredAfterLeave(t *testing.T) {
	tree, ca, now := Tree{Root: t.TempDir()}, testpki.NewCA("cluster"), time.Now()
	l := ensure.Value(launch.New(k8s.KubeletSpecSpec{Args: []string{"--hostname-override=a", "--kubeconfig=k"}}, k8s.KubeletSecretsSpec{CA: ca.PEM}, nil))

	// The second call backs up the first identity.
	for i := range 2 {
		certificate, key := ca.Issue("system:node:a", now.Add(time.Hour))
		require.NoError(t, tree.TakeIdentity([]byte(certificate+key), now.Add(time.Duration(i)*time.Second)))
		assert.Equal(t, certificate+key, string(ensure.Value(os.ReadFile(tree.path(clientCertificate)))))
	}

	ensure.Value(tree.Sync(l, now))
	require.True(t, tree.CanJoin(l, now))
	require.NoError(t, tree.Leave("reset"))

	ensure.Value(tree.Prepare(l, "", now))
	assert.False(t, tree.CanJoin(l, now))
	assert.Len(t, ensure.Value(filepath.Glob(tree.path(kubelet.CertDir+"/reset/kubelet-client-2*"))), 2)
}

// A crash leaves what a reader sees at that moment.
func TestTheClientCertificateIsNeverMissing(t *testing.T) {
	ca, now := testpki.NewCA("cluster"), time.Now()
	expired, expiredKey := ca.Issue("system:node:a", now.Add(time.Hour))
	l := ensure.Value(launch.New(k8s.KubeletSpecSpec{}, k8s.KubeletSecretsSpec{BootstrapToken: "token"}, nil))

	for name, replace := range map[string]func(Tree) error{
		"expired": func(tree Tree) error {
			return (&update{tree: tree, launch: l, now: now.Add(2 * time.Hour)}).backUpExpired()
		},
		"adopted": func(tree Tree) error {
			certificate, key := ca.Issue("system:node:a", now.Add(time.Hour))

			return tree.TakeIdentity([]byte(certificate+key), now)
		},
	} {
		for range 10 {
			tree, done := Tree{Root: t.TempDir()}, make(chan error, 1)
			ensure.Value(fsutil.WriteFile(tree.path(clientCertificate), []byte(expired+expiredKey), 0o600))

			go func() { done <- replace(tree) }()

			var missing error
			for len(done) == 0 && missing == nil {
				_, missing = os.Lstat(tree.path(clientCertificate))
			}

			require.NoError(t, <-done, name)
			require.NoError(t, missing, name)

			backups := ensure.Value(filepath.Glob(tree.path(clientCertificate + backupMark + "*")))
			require.Len(t, backups, 1, name)
			assert.Equal(t, expired+expiredKey, string(ensure.Value(os.ReadFile(backups[0]))), name)
		}
	}
}

func TestRestoreUndoesALaunch(t *testing.T) {
	tree := Tree{Root: t.TempDir()}
	ensure.Value(fsutil.WriteFile(tree.path(kubelet.ClientCAPath), []byte("theirs"), 0o640))

	before := ensure.Value(tree.Snapshot())
	spec := k8s.KubeletSpecSpec{Args: []string{"--hostname-override=a", "--kubeconfig=k"}, Config: `{"staticPodPath":"` + kubelet.ManifestsDir + `"}`}

	ensure.Value(tree.Sync(ensure.Value(launch.New(spec, k8s.KubeletSecretsSpec{CA: "ours"}, map[string]k8s.Document{"a_b": "{}"})), time.Now()))
	require.NotEqual(t, before, ensure.Value(tree.Snapshot()))

	require.NoError(t, tree.Restore(before))
	assert.Equal(t, before, ensure.Value(tree.Snapshot()))
	assert.Empty(t, ensure.Value(os.ReadDir(tree.path(kubelet.ManifestsDir))))
}
