package files

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// The kubelet uses the pair that it finds here, whatever its name or age. Making one itself, in RSA,
// would also delay its start.
const (
	servingCertificate = kubelet.CertDir + "/kubelet.crt"
	servingKey         = kubelet.CertDir + "/kubelet.key"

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
		return kubelet.CertDir + "/kubelet-server-current.pem"
	default:
		return servingCertificate
	}
}

func (t Tree) syncServingCertificate(changes *Changes, l *launch.Launch, now time.Time) error {
	if l.Settings.TLSCertFile != "" || l.Settings.ServerTLSBootstrap || !t.needsServingCertificate(l, now) {
		return nil
	}

	certificate, key, err := selfSign(l, now)
	if err != nil {
		return fmt.Errorf("make a serving certificate: %w", err)
	}

	// Both are written before either moves, so a full disk leaves the old pair whole. A crash between
	// the renames leaves one that does not match, which the next call replaces.
	for name, data := range map[string][]byte{servingCertificate: certificate, servingKey: key} {
		if _, err := fsutil.WriteFile(t.path(name+".next"), data, 0o600); err != nil {
			return err
		}
	}

	for _, name := range []string{servingKey, servingCertificate} {
		if err := errors.Join(t.rename(name, name+".aside"), t.rename(name+".next", name)); err != nil {
			return err
		}
	}

	changes.did("made the serving certificate %s", servingCertificate)
	changes.Restart = "its serving certificate was renewed"

	return nil
}

func (t Tree) needsServingCertificate(l *launch.Launch, now time.Time) bool {
	certificate := t.certificate(servingCertificate)
	if certificate == nil {
		return true
	}

	ours := slices.Contains(certificate.Issuer.Organization, issuer)
	if kubelets := strings.Contains(certificate.Issuer.CommonName, "-ca@"); !ours && !kubelets {
		return false // someone put it there
	}

	if _, err := tls.LoadX509KeyPair(t.path(servingCertificate), t.path(servingKey)); err != nil {
		return true
	}

	names := []string{l.Nodename()}
	for _, address := range l.NodeIPs() {
		names = append(names, address.String())
	}

	return certificate.NotAfter.Sub(now) < renewBefore || slices.ContainsFunc(names, func(name string) bool {
		return !slices.Contains(certificate.DNSNames, name) && certificate.VerifyHostname(name) != nil
	})
}

func selfSign(l *launch.Launch, now time.Time) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}

	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: l.Nodename(), Organization: []string{issuer}},
		NotBefore:   now.Add(-time.Hour), // for clients whose clocks are behind
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{l.Nodename()},
	}
	for _, address := range l.NodeIPs() {
		template.IPAddresses = append(template.IPAddresses, net.IP(address.AsSlice()))
	}

	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}

	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}

	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}
