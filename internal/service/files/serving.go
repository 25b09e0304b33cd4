package files

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// The agent issues the self-signed serving certificate, because the kubelet keeps using one that is
// expired or has the wrong name. Generating its own RSA key would also delay the kubelet's start.
const (
	servingCertificate = kubelet.CertDir + "/kubelet.crt"
	servingKey         = kubelet.CertDir + "/kubelet.key"
	// signedServingCertificate is the one that the cluster signs, with serverTLSBootstrap.
	signedServingCertificate = kubelet.CertDir + "/kubelet-server-current.pem"

	issuer      = "keelson"
	lifetime    = 365 * 24 * time.Hour
	renewBefore = 30 * 24 * time.Hour
)

func servingCertificateOf(l *launch.Launch) string {
	switch file := l.Settings.TLSCertFile; {
	case filepath.IsAbs(file):
		return file
	case file != "":
		return filepath.Join(filepath.Dir(kubelet.ConfigPath), file)
	case l.Settings.ServerTLSBootstrap:
		return signedServingCertificate
	default:
		return servingCertificate
	}
}

func (u *update) syncServingCertificate() error {
	if settings := u.launch.Settings; settings.TLSCertFile != "" || settings.ServerTLSBootstrap || !u.needsServingCertificate() {
		return nil
	}

	certificate, key, err := certs.Issue(servingTemplate(u.launch, u.now), nil)
	if err != nil {
		return fmt.Errorf("create a serving certificate: %w", err)
	}

	damaged := u.tree.damagedServingFile()

	// Both are written before either is renamed, so a full disk leaves the old pair intact. A crash
	// between the renames leaves a mismatched pair, which the next call replaces.
	for name, data := range map[string][]byte{servingCertificate: certificate, servingKey: key} {
		if _, err := fsutil.WriteFile(u.tree.path(name+".next"), data, 0o600); err != nil {
			return err
		}
	}

	for _, name := range []string{servingKey, servingCertificate} {
		if err := errors.Join(u.tree.rename(name, name+statedir.AsideSuffix), u.tree.rename(name+".next", name)); err != nil {
			return err
		}
	}

	if damaged != "" {
		u.repaired(damaged, "a new serving certificate was created")
	}

	u.logf("created the serving certificate %s", servingCertificate)
	u.Restart = "its serving certificate was renewed"

	return nil
}

// damagedServingFile returns the certificate or the key if that exists but holds no PEM, or else "".
func (t Tree) damagedServingFile() string {
	for _, name := range []string{servingCertificate, servingKey} {
		text := t.read(name)
		if block, _ := pem.Decode(text); text != nil && block == nil {
			return name
		}
	}

	return ""
}

func (u *update) needsServingCertificate() bool {
	certificate := u.tree.certificate(servingCertificate)
	if certificate.Raw == nil {
		return true
	}

	// One that neither the agent nor the kubelet issued was supplied by the operator.
	if !slices.Contains(certificate.Issuer.Organization, issuer) && !strings.Contains(certificate.Issuer.CommonName, "-ca@") {
		return false
	}

	if _, err := tls.LoadX509KeyPair(u.tree.path(servingCertificate), u.tree.path(servingKey)); err != nil {
		return true
	}

	names := append(xslices.Map(u.launch.NodeIPs(), netip.Addr.String), u.launch.Nodename())

	return certificate.NotAfter.Sub(u.now) < renewBefore || slices.ContainsFunc(names, func(name string) bool {
		return !slices.Contains(certificate.DNSNames, name) && certificate.VerifyHostname(name) != nil
	})
}

func servingTemplate(l *launch.Launch, now time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: l.Nodename(), Organization: []string{issuer}},
		NotBefore:   now.Add(-time.Hour), // for clients whose clocks are behind
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{l.Nodename()},
		IPAddresses: xslices.Map(l.NodeIPs(), func(address netip.Addr) net.IP { return address.AsSlice() }),
	}
}
