package files

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// TakeIdentity stores a client certificate and its key as the kubelet would, and sets aside any other.
func (t Tree) TakeIdentity(pem []byte, now time.Time) error {
	current := currentIdentity().certificate
	if old, _ := os.ReadFile(t.path(current)); bytes.Equal(old, pem) {
		return nil
	}

	dated := "kubelet-client-" + now.Format("2006-01-02-15-04-05") + ".pem"
	if _, err := fsutil.WriteFile(t.path(filepath.Join(kubelet.CertDir, dated)), pem, 0o600); err != nil {
		return err
	}

	if err := t.rename(current, currentIdentity().aside(now.UTC().Format("20060102T150405.000")).certificate); err != nil {
		return err
	}

	// If the link is lost in a power cut, relink makes it again.
	return os.Symlink(dated, t.path(current))
}

// written lists the files that a launch may overwrite.
func written() []string {
	return []string{
		kubelet.ConfigPath, kubelet.CredentialProviderConfigPath, kubelet.BootstrapKubeconfigPath, kubelet.KubeconfigPath,
		kubelet.ClientCAPath, currentIdentity().authorities, servingCertificate, servingKey,
	}
}

// Snapshot holds those of the files that a launch may overwrite which exist, by path.
type Snapshot map[string]SavedFile

// SavedFile is one of them.
type SavedFile struct {
	Data []byte      `json:"data"`
	Mode fs.FileMode `json:"mode"`
}

// Snapshot is taken before a first launch, on a host that has had another tool's kubelet.
func (t Tree) Snapshot() (Snapshot, error) {
	snapshot := Snapshot{}

	for _, name := range written() {
		info, err := os.Stat(t.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}

		data, readErr := os.ReadFile(t.path(name))
		if err = errors.Join(err, readErr); err != nil {
			return nil, err
		}

		snapshot[name] = SavedFile{data, info.Mode()}
	}

	return snapshot, nil
}

// Restore undoes what launches have written since a snapshot. The client certificate stays, as both kubelets' own.
func (t Tree) Restore(snapshot Snapshot) error {
	errs := t.removePods()

	for _, name := range written() {
		if saved, existed := snapshot[name]; !existed {
			errs = errors.Join(errs, fsutil.Remove(t.path(name)))
		} else if found, _ := os.ReadFile(t.path(name)); found == nil || !bytes.Equal(found, saved.Data) {
			_, err := fsutil.WriteFile(t.path(name), saved.Data, saved.Mode)
			errs = errors.Join(errs, err)
		}
	}

	return errs
}

func (t Tree) removePods() error {
	return t.syncPods(&Changes{}, &launch.Launch{Settings: &v1beta1.KubeletConfiguration{}})
}

// Leave moves every identity that the node has had, and the kubelet's other files, to a directory of
// that name among the certificates. No later launch looks for one there.
func (t Tree) Leave(label string) error {
	var names []string

	for _, pattern := range []string{kubelet.CertDir + "/kubelet-client-*", kubelet.CertDir + "/kubelet-server-*", kubelet.KubeconfigPath + asideMark + "*", currentIdentity().authorities + asideMark + "*"} {
		matches, _ := filepath.Glob(t.path(pattern))
		names = append(names, matches...)
	}

	// The serving pair is the host's, and may be the operator's.
	for _, name := range written() {
		if name != servingCertificate && name != servingKey {
			names = append(names, t.path(name))
		}
	}

	return errors.Join(t.removePods(), fsutil.SetAside(t.path(filepath.Join(kubelet.CertDir, label)), names...))
}
