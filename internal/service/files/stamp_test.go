package files_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestAStampCoversEveryFileThatSyncWrites(t *testing.T) {
	f, ca := newTree(t), testpki.NewCA("cluster")
	certificate, _ := ca.Issue("system:node:a", f.now.Add(time.Hour))
	f.write(clientCertificate, certificate)

	l := f.member("a", "https://api", ca.PEM)
	l.Settings.StaticPodPath, l.Pods, l.Spec.CredentialProviderConfig = kubelet.ManifestsDir, map[string]k8s.Document{"a_b": "{}"}, "{}"

	_, err := f.Sync(l, f.now)
	require.NoError(t, err)
	assert.True(t, f.Stamp(l).Equal(f.Stamp(l)))

	var edited []string

	require.NoError(t, filepath.WalkDir(f.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			before, name := f.Stamp(l), strings.TrimPrefix(path, f.Root)
			err, edited = os.Truncate(path, 1), append(edited, name)
			assert.False(t, before.Equal(f.Stamp(l)), name)
		}

		return err
	}))
	assert.Len(t, edited, 10)
}
