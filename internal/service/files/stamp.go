package files

import (
	"io/fs"
	"maps"
	"os"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// Stamp holds the metadata of some files, to detect a modification without reading them.
type Stamp map[string]fs.FileInfo

// StampOf stamps those of the files that exist.
func StampOf(paths ...string) Stamp {
	stamp := Stamp{}

	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamp[path] = info
		}
	}

	return stamp
}

// Stamp covers every file that Sync or Credentials reads for a launch.
func (t Tree) Stamp(l *launch.Launch) Stamp {
	names := append(managedFiles(), clientCertificate, servingCertificateOf(l), kubelet.PrivateManifestsDir, kubelet.ManifestsDir)
	if dir := l.Settings.StaticPodPath; dir != "" {
		names = append(names, dir)
	}

	for pod := range l.Pods {
		names = append(names, podFile(l, pod))
	}

	return StampOf(xslices.Map(names, t.path)...)
}

// Equal reports whether no file was modified between two stamps.
func (s Stamp) Equal(other Stamp) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}
