package files

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// identity is a client certificate with its key, and the kubeconfig that uses it. The kubelet
// never checks that the one it has is for its name or its cluster.
type identity struct {
	certificate, kubeconfig string
	// authorities holds the CAs that it was last used with, in case the kubeconfig is lost.
	authorities string
}

func currentIdentity() identity {
	return identity{kubelet.CertDir + "/kubelet-client-current.pem", kubelet.KubeconfigPath, kubelet.CertDir + "/keelson-cluster-ca.pem"}
}

const asideMark = ".aside-"

func (id identity) aside(label string) identity {
	return identity{id.certificate + asideMark + label, id.kubeconfig + asideMark + label, id.authorities + asideMark + label}
}

func parseCertificates(text []byte) []*x509.Certificate {
	var certificates []*x509.Certificate

	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}

	return certificates
}

// certificate returns a file's first certificate, or nil.
func (t Tree) certificate(name string) *x509.Certificate {
	text, _ := os.ReadFile(t.path(name))
	if certificates := parseCertificates(text); len(certificates) > 0 {
		return certificates[0]
	}

	return nil
}

func nodenameIn(certificate *x509.Certificate) string {
	return strings.TrimPrefix(certificate.Subject.CommonName, "system:node:")
}

// JoinedName returns the name in the node's client certificate, or "".
func (t Tree) JoinedName() string {
	if certificate := t.certificate(currentIdentity().certificate); certificate != nil {
		return nodenameIn(certificate)
	}

	return ""
}

// fits reports whether an identity, expired or not, is this node's in this cluster.
func (t Tree) fits(id identity, l *launch.Launch) bool {
	certificate := t.certificate(id.certificate)
	if certificate == nil || nodenameIn(certificate) != l.Nodename() {
		return false
	}

	signs := func(ca *x509.Certificate) bool { return certificate.CheckSignatureFrom(ca) == nil }

	trusted := parseCertificates([]byte(l.Secrets.CA))
	if slices.ContainsFunc(trusted, signs) {
		return true
	}

	// Some clusters sign for kubelets with a CA that nodes never see. Then it is enough that the
	// cluster is still known by one of the CAs that it had.
	noted, _ := os.ReadFile(t.path(id.authorities))
	before := parseCertificates([]byte(cmp.Or(readAccess(t.path(id.kubeconfig)).ca, string(noted))))

	return !slices.ContainsFunc(before, signs) &&
		slices.ContainsFunc(before, func(ca *x509.Certificate) bool { return slices.ContainsFunc(trusted, ca.Equal) })
}

func (t Tree) noteAuthorities(l *launch.Launch) error {
	if !l.Registers() || !t.fits(currentIdentity(), l) {
		return nil
	}

	_, err := fsutil.WriteFile(t.path(currentIdentity().authorities), []byte(l.Secrets.CA), 0o644)

	return err
}

// relink restores the link to the newest certificate, if only the link has been removed.
func (t Tree) relink(changes *Changes, l *launch.Launch, now time.Time) error {
	current := currentIdentity()
	if _, err := os.Lstat(t.path(current.certificate)); err == nil {
		return nil
	}

	dated, _ := filepath.Glob(t.path(kubelet.CertDir + "/kubelet-client-2*.pem"))

	for _, file := range slices.Backward(dated) {
		id := current
		if id.certificate = filepath.Join(kubelet.CertDir, filepath.Base(file)); t.fits(id, l) && t.certificate(id.certificate).NotAfter.After(now) {
			// The kubelet itself writes the file first and the link second.
			if err := os.Symlink(filepath.Base(file), t.path(current.certificate)); !errors.Is(err, fs.ErrExist) {
				changes.did("linked %s to %s", current.certificate, id.certificate)

				return err
			}
		}
	}

	return nil
}

// earlierIdentity finds one that was set aside and would serve again, as when a change is undone.
func (t Tree) earlierIdentity(l *launch.Launch, now time.Time) (identity, bool) {
	entries, _ := os.ReadDir(t.path(kubelet.CertDir))

	for _, entry := range slices.Backward(entries) {
		if label, ok := strings.CutPrefix(entry.Name(), filepath.Base(currentIdentity().certificate)+asideMark); ok {
			if id := currentIdentity().aside(label); t.fits(id, l) && t.certificate(id.certificate).NotAfter.After(now) {
				return id, true
			}
		}
	}

	return identity{}, false
}

// CanJoin reports whether a kubelet would have a certificate, or a token to get one with.
// An expired certificate counts: a kubelet that cannot reach its cluster still runs its pods.
func (t Tree) CanJoin(l *launch.Launch, now time.Time) bool {
	if !l.Registers() || l.Secrets.BootstrapToken != "" || t.fits(currentIdentity(), l) {
		return true
	}

	_, found := t.earlierIdentity(l, now)

	return found
}

func (t Tree) switchIdentity(changes *Changes, l *launch.Launch, now time.Time) error {
	current := currentIdentity()
	if !l.Registers() || t.fits(current, l) {
		return nil
	}

	if _, err := os.Lstat(t.path(current.certificate)); err == nil {
		name, aside := t.JoinedName(), current.aside(now.UTC().Format("20060102T150405.000"))
		if err := t.move(current, aside); err != nil {
			return fmt.Errorf("set the old identity aside: %w", err)
		}

		changes.did("set the identity of %q aside as %s: it is not for this name and CA; an administrator may have to delete its Node", name, aside.certificate)
	}

	if earlier, found := t.earlierIdentity(l, now); found {
		changes.did("took back the identity in %s", earlier.certificate)

		return t.move(earlier, current)
	}

	// A kubeconfig with a certificate of its own inside would keep the kubelet from bootstrapping.
	if old := readAccess(t.path(current.kubeconfig)); old.certificate != current.certificate {
		return t.rename(current.kubeconfig, current.kubeconfig+asideMark+now.UTC().Format("20060102T150405.000"))
	}

	return nil
}

// move renames the certificate last: until then, nothing has changed that a second try would not redo.
func (t Tree) move(from, to identity) error {
	if err := errors.Join(t.rename(from.kubeconfig, to.kubeconfig), t.rename(from.authorities, to.authorities)); err != nil {
		return err
	}

	return t.rename(from.certificate, to.certificate)
}

// rename does nothing for a file that is not there.
func (t Tree) rename(from, to string) error {
	if err := fsutil.Rename(t.path(from), t.path(to)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	return nil
}

// Credentials holds the expiry dates of the node's certificates, each zero if there is none.
type Credentials struct{ ClientExpires, ServingExpires time.Time }

// Credentials reads the certificates that a launch uses.
func (t Tree) Credentials(l *launch.Launch) Credentials {
	var found Credentials

	if certificate := t.certificate(currentIdentity().certificate); certificate != nil && l.Registers() {
		found.ClientExpires = certificate.NotAfter
	}

	if certificate := t.certificate(servingCertificateOf(l)); certificate != nil {
		found.ServingExpires = certificate.NotAfter
	}

	return found
}
