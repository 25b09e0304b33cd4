package files_test

import (
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestPathsListsEveryFileThatSyncWrites(t *testing.T) {
	f, ca := newTree(t), testpki.NewCA("cluster")
	certificate, _ := ca.Issue("system:node:a", f.now.Add(time.Hour))
	f.write(clientCertificate, certificate)

	l := f.member("a", "https://api", ca.PEM)
	l.Settings.StaticPodPath, l.Pods, l.Spec.CredentialProviderConfig = kubelet.ManifestsDir, map[string]k8s.Document{"a_b": "{}"}, "{}"

	_, err := f.Sync(l, f.now)
	require.NoError(t, err)

	var written []string

	require.NoError(t, filepath.WalkDir(f.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			written = append(written, path)
		}

		return err
	}))
	assert.Len(t, written, 10)
	assert.Subset(t, f.Paths(l), written)
}
