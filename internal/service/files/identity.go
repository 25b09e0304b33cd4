package files

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

const (
	clientCertificate = kubelet.CertDir + "/kubelet-client-current.pem"
	// recordedCAs holds the CAs that the client certificate was last used with, in case the kubeconfig is lost.
	recordedCAs = kubelet.CertDir + "/keelson-cluster-ca.pem"
	// backupMark starts the suffix of the files of an identity that is no longer in use.
	backupMark = statedir.AsideSuffix + "-"
)

func backupSuffix(now time.Time) string { return backupMark + now.UTC().Format("20060102T150405.000") }

// identity names a client certificate with its key, and the files that belong to it. The kubelet
// never checks that its identity is for its node name or its cluster, so the agent does.
type identity struct {
	tree                         Tree
	certificate, kubeconfig, cas string
}

// identity returns the one that the kubelet uses.
func (t Tree) identity() identity {
	return identity{t, clientCertificate, kubelet.KubeconfigPath, recordedCAs}
}

func (id identity) withSuffix(suffix string) identity {
	return identity{id.tree, id.certificate + suffix, id.kubeconfig + suffix, id.cas + suffix}
}

// matches reports whether the identity, expired or not, is for the launch's node and cluster.
func (id identity) matches(l *launch.Launch) bool {
	certificate := id.tree.certificate(id.certificate)
	if certificate.Raw == nil || nodenameIn(certificate) != l.Nodename() {
		return false
	}

	signs := func(ca *x509.Certificate) bool { return certificate.CheckSignatureFrom(ca) == nil }

	trusted := certs.Parse([]byte(l.Secrets.CA))
	if slices.ContainsFunc(trusted, signs) {
		return true
	}

	// Some clusters sign kubelet certificates with a CA that nodes never see. Then it is the same
	// cluster if one of the CAs that the identity was used with is still trusted.
	before := certs.Parse([]byte(cmp.Or(parseKubeconfig(id.tree.read(id.kubeconfig)).ca, string(id.tree.read(id.cas)))))

	return !slices.ContainsFunc(before, signs) &&
		slices.ContainsFunc(before, func(ca *x509.Certificate) bool { return slices.ContainsFunc(trusted, ca.Equal) })
}

func (id identity) usable(l *launch.Launch, now time.Time) bool {
	return id.matches(l) && id.tree.certificate(id.certificate).NotAfter.After(now)
}

// findBackup returns the newest backup that the launch could use, as after a rollback.
func (id identity) findBackup(l *launch.Launch, now time.Time) (identity, bool) {
	names, _ := filepath.Glob(id.tree.path(id.certificate) + backupMark + "*")

	for _, name := range slices.Backward(names) {
		if backup := id.withSuffix(strings.TrimPrefix(name, id.tree.path(id.certificate))); backup.usable(l, now) {
			return backup, true
		}
	}

	return identity{}, false
}

// moveTo renames the certificate last, so that an interrupted move is simply repeated.
func (id identity) moveTo(to identity) error {
	if err := errors.Join(id.tree.rename(id.kubeconfig, to.kubeconfig), id.tree.rename(id.cas, to.cas)); err != nil {
		return err
	}

	return id.tree.rename(id.certificate, to.certificate)
}

func nodenameIn(certificate *x509.Certificate) string {
	return strings.TrimPrefix(certificate.Subject.CommonName, "system:node:")
}

// JoinedName returns the node name in the client certificate, or "".
func (t Tree) JoinedName() string { return nodenameIn(t.certificate(clientCertificate)) }

// CanJoin reports whether a kubelet would have a certificate, or a token to get one with.
// An expired certificate counts: a kubelet that cannot reach its cluster still runs its pods.
func (t Tree) CanJoin(l *launch.Launch, now time.Time) bool {
	if !l.Registers() || l.Secrets.BootstrapToken != "" || t.identity().matches(l) {
		return true
	}

	_, found := t.identity().findBackup(l, now)

	return found || t.findDated(l, now) != ""
}

// findDated returns the newest usable one of the certificates that the kubelet has stored, or "".
func (t Tree) findDated(l *launch.Launch, now time.Time) string {
	dated, _ := filepath.Glob(t.path(kubelet.CertDir + "/kubelet-client-2*.pem"))

	for _, file := range slices.Backward(dated) {
		if id := (identity{t, filepath.Join(kubelet.CertDir, filepath.Base(file)), kubelet.KubeconfigPath, recordedCAs}); id.usable(l, now) {
			return id.certificate
		}
	}

	return ""
}

// Credentials holds the expiry dates of the node's certificates, each zero if there is none.
type Credentials struct{ ClientExpires, ServingExpires time.Time }

// Credentials reads the certificates that a launch uses.
func (t Tree) Credentials(l *launch.Launch) Credentials {
	found := Credentials{ServingExpires: t.certificate(servingCertificateOf(l)).NotAfter}
	if l.Registers() {
		found.ClientExpires = t.certificate(clientCertificate).NotAfter
	}

	return found
}

func (u *update) recordCAs() (err error) {
	if u.launch.Registers() && u.tree.identity().matches(u.launch) {
		_, err = fsutil.WriteFile(u.tree.path(recordedCAs), []byte(u.launch.Secrets.CA), 0o644)
	}

	return err
}

// relink restores the link to the newest certificate, if only the link has been removed.
func (u *update) relink() error {
	if _, err := os.Lstat(u.tree.path(clientCertificate)); err == nil {
		return nil
	}

	dated := u.tree.findDated(u.launch, u.now)
	if dated == "" {
		return nil
	}

	// The link may exist by now: the kubelet itself writes the file first and the link second.
	err := os.Symlink(filepath.Base(dated), u.tree.path(clientCertificate))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}

	u.logf("linked %s to %s", clientCertificate, dated)

	return err
}

// backUpExpired backs up an expired certificate that the kubelet is about to replace. The certificate also stays in
// use until then, because it holds the node's name, and because only the clock may be wrong. It ends up behind a
// link, since the kubelet cannot replace a plain file. The backup comes last, so that an interrupted attempt is repeated.
func (u *update) backUpExpired() error {
	certificate := u.tree.certificate(clientCertificate)
	backup := clientCertificate + backupSuffix(certificate.NotBefore)

	if u.launch.Secrets.BootstrapToken == "" || certificate.NotAfter.After(u.now) || u.tree.read(backup) != nil {
		return nil
	} else if err := u.tree.storeCertificate(u.tree.read(clientCertificate), certificate.NotBefore, clientCertificate, backup); err != nil {
		return fmt.Errorf("back up the expired identity: %w", err)
	}

	u.logf("backed up the expired identity as %s", backup)

	return nil
}

// switchIdentity backs up an identity of another node or cluster, and restores a backup that matches the launch.
func (u *update) switchIdentity() error {
	current := u.tree.identity()
	if !u.launch.Registers() {
		return nil
	} else if current.matches(u.launch) {
		return u.backUpExpired()
	}

	backup := current.withSuffix(backupSuffix(u.now))

	if _, err := os.Lstat(u.tree.path(clientCertificate)); err == nil {
		name := u.tree.JoinedName()
		if err := current.moveTo(backup); err != nil {
			return fmt.Errorf("back up the old identity: %w", err)
		}

		u.logf("backed up the identity of %q as %s: it is not for this node name and CA; an administrator may have to delete its Node", name, backup.certificate)
	}

	if earlier, found := current.findBackup(u.launch, u.now); found {
		u.logf("restored the identity from %s", earlier.certificate)

		return earlier.moveTo(current)
	}

	// A kubeconfig with an embedded certificate would keep the kubelet from bootstrapping.
	if parseKubeconfig(u.tree.read(current.kubeconfig)).certificate != clientCertificate {
		return u.tree.rename(current.kubeconfig, backup.kubeconfig)
	}

	return nil
}
