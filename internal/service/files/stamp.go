package files

import (
	"io/fs"
	"maps"
	"os"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// Stamp tells cheaply whether any file that Sync or Credentials reads has been touched.
type Stamp map[string]fs.FileInfo

// Stamp looks at a launch's files, and opens none.
func (t Tree) Stamp(l *launch.Launch) Stamp {
	id, stamp := currentIdentity(), Stamp{}
	names := []string{
		kubelet.ConfigPath, kubelet.CredentialProviderConfigPath, kubelet.ClientCAPath, kubelet.BootstrapKubeconfigPath,
		id.certificate, id.kubeconfig, id.authorities, servingCertificateOf(l), servingKey,
		l.Settings.StaticPodPath, kubelet.ManifestsDir, kubelet.PrivateManifestsDir,
	}

	for pod := range l.Pods {
		names = append(names, podFile(l, pod))
	}

	for _, name := range names {
		if info, err := os.Stat(t.path(name)); err == nil && name != "" {
			stamp[name] = info
		}
	}

	return stamp
}

// Equal reports whether nothing has happened between two stamps.
func (s Stamp) Equal(other Stamp) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}
