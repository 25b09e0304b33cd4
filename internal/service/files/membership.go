package files

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// TakeIdentity stores a client certificate and its key as the kubelet would, and backs up any other.
func (t Tree) TakeIdentity(pem []byte, now time.Time) error {
	if bytes.Equal(t.read(clientCertificate), pem) {
		return nil
	}

	return t.replaceCertificate(pem, now)
}

// replaceCertificate backs up the client certificate, and links to a new file in its place. Both names have the given time.
func (t Tree) replaceCertificate(pem []byte, now time.Time) error {
	dated := "kubelet-client-" + now.Format("2006-01-02-15-04-05") + ".pem"
	if _, err := fsutil.WriteFile(t.path(filepath.Join(kubelet.CertDir, dated)), pem, 0o600); err != nil {
		return err
	}

	if err := t.rename(clientCertificate, clientCertificate+backupSuffix(now)); err != nil {
		return err
	}

	// If the link is lost in a power cut, relink restores it.
	return os.Symlink(dated, t.path(clientCertificate))
}

// managedFiles lists the files that a launch may overwrite.
func (t Tree) managedFiles() []string {
	names := append(ownFiles(), servingCertificate, servingKey)
	if !t.controlPlaneOwnsCA() {
		names = append(names, kubelet.ClientCAPath)
	}

	return names
}

// ownFiles lists the managed files that kubeadm's kubelet does not have.
func ownFiles() []string {
	return []string{kubelet.ConfigPath, kubelet.CredentialProviderConfigPath, kubelet.BootstrapKubeconfigPath, kubelet.KubeconfigPath, recordedCAs}
}

// Snapshot holds the existing files that a launch may overwrite, by path.
type Snapshot map[string]SavedFile

// SavedFile is one file of a Snapshot.
type SavedFile struct {
	Data []byte      `json:"data"`
	Mode fs.FileMode `json:"mode"`
}

// Snapshot saves the files of another tool's kubelet before the first launch.
func (t Tree) Snapshot() (Snapshot, error) {
	snapshot := Snapshot{}

	for _, name := range t.managedFiles() {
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

// Restore undoes what launches have written since a snapshot. The client certificate stays, because both kubelets use it.
func (t Tree) Restore(snapshot Snapshot) error {
	errs := t.removePods()

	for _, name := range t.managedFiles() {
		if saved, existed := snapshot[name]; !existed {
			errs = errors.Join(errs, fsutil.Remove(t.path(name)))
		} else if found := t.read(name); found == nil || !bytes.Equal(found, saved.Data) {
			_, err := fsutil.WriteFile(t.path(name), saved.Data, saved.Mode)
			errs = errors.Join(errs, err)
		}
	}

	return errs
}

// Release removes the files that only the agent's kubelet has, apart from those that the next kubelet is known to read.
func (t Tree) Release(keep []string) error {
	errs := t.removePods()

	for _, name := range ownFiles() {
		if !slices.Contains(keep, name) {
			errs = errors.Join(errs, fsutil.Remove(t.path(name)))
		}
	}

	return errs
}

func (t Tree) removePods() error { return (&update{tree: t}).removePodsExcept() }

// Leave moves every identity that the node has had, and the kubelet's other files, to a backup directory
// named label in the certificate directory. No later launch restores an identity from there.
func (t Tree) Leave(label string) error {
	var names []string

	for _, pattern := range []string{kubelet.CertDir + "/kubelet-client-*", kubelet.CertDir + "/kubelet-server-*", kubelet.KubeconfigPath + statedir.AsideSuffix + "*", recordedCAs + backupMark + "*"} {
		matches, _ := filepath.Glob(t.path(pattern))
		names = append(names, matches...)
	}

	// The serving certificate stays: it does not depend on the cluster, and the operator may have supplied it.
	for _, name := range t.managedFiles() {
		if name != servingCertificate && name != servingKey {
			names = append(names, t.path(name))
		}
	}

	return errors.Join(t.removePods(), fsutil.MoveToBackup(t.path(filepath.Join(kubelet.CertDir, label)), names...))
}
