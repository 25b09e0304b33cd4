package provision

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/version"
)

// Version returns the release of Kubernetes under test.
func Version(ctx context.Context) (string, error) {
	p, err := newProvisioner(ctx, io.Discard)
	if err != nil {
		return "", err
	}
	return p.version, nil
}

// useKubelet makes a kubelet's release the one under test. The other programs of that release are
// taken from the kubelet's directory if they are there.
func (p *provisioner) useKubelet(ctx context.Context, path string) error {
	if p.version = versionOf(ctx, path); p.version == "" || !filepath.IsAbs(path) {
		return fmt.Errorf("%s is not the absolute path of a kubelet that runs on this machine", path)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// Hosts mount a kubelet's whole directory, so it gets one of its own.
	dir := filepath.Join(p.cache, fmt.Sprintf("kubelet-%.8x", sha256.Sum256(program)))
	p.path = append([]string{dir, filepath.Dir(path)}, p.path...)
	cached := filepath.Join(dir, kubelet)
	return p.installMissing(ctx, missingFrom([]string{cached}), func([]string, string) error { return publish(path, cached) })
}

// PreviousVersion returns a release of the minor version before the one under test, to upgrade from.
func (b Binaries) PreviousVersion() string {
	minor := version.MustParseGeneric(b.Version).Minor() - 1
	// conda-forge does not have every patch release.
	patch := map[uint]int{25: 3, 29: 4, 30: 3, 31: 4, 32: 3, 33: 4, 34: 3}[minor]
	return fmt.Sprintf("1.%d.%d", minor, patch)
}
