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

	// A hard link leaves the certificate in place, and the backup of a symlink is a symlink.
	backup := t.path(clientCertificate + backupSuffix(now))
	if err := fsutil.Remove(backup); err != nil {
		return err
	} else if err := os.Link(t.path(clientCertificate), backup); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	return t.storeCertificate(pem, now, clientCertificate)
}

// storeCertificate writes a client certificate to a dated file, and then points each link at it, atomically and durably.
func (t Tree) storeCertificate(pem []byte, date time.Time, links ...string) error {
	const temporary = kubelet.CertDir + "/.keelson-link.new"

	dated := "kubelet-client-" + date.Format("2006-01-02-15-04-05") + ".pem"
	if _, err := fsutil.WriteFile(t.path(filepath.Join(kubelet.CertDir, dated)), pem, 0o600); err != nil {
		return err
	}

	for _, link := range links {
		_ = os.Remove(t.path(temporary))

		if err := os.Symlink(dated, t.path(temporary)); err != nil {
			return err
		} else if err := fsutil.Rename(t.path(temporary), t.path(link)); err != nil {
			return err
		}
	}

	return nil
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
