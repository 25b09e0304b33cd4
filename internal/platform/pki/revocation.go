package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// revocations is the content of CRLFile: a revocation list for each of any number of CAs.
type revocations []*x509.RevocationList

// readCRL returns nil only if the directory has no CRLFile. A broken symlink is an error.
func readCRL(dir string) ([]byte, error) {
	name := filepath.Join(dir, CRLFile)
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}

	return os.ReadFile(name)
}

// parseCRL reads lists in PEM, each of which a CA of the bundle must have signed.
func parseCRL(text, bundle []byte) (lists revocations, _ error) {
	if text == nil {
		return nil, nil
	}

	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	damaged, rest := errors.New(CRLFile+" is damaged, or is not a revocation list in PEM"), text

	for len(lists) == 0 || len(bytes.TrimSpace(rest)) > 0 {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, damaged
		}

		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, damaged
		}

		if !slices.ContainsFunc(certs.Parse(bundle), func(ca *x509.Certificate) bool { return signedBy(list, ca) }) {
			return nil, fmt.Errorf("%s was not signed by a CA in %s", CRLFile, CAFile)
		}

		lists = append(lists, list)
	}

	// pem.Decode skips a block that it cannot read.
	if len(lists) != bytes.Count(text, []byte("-----END")) {
		return nil, damaged
	}

	return lists, nil
}

func signedBy(list *x509.RevocationList, ca *x509.Certificate) bool {
	return bytes.Equal(list.RawIssuer, ca.RawSubject) && list.CheckSignatureFrom(asCRLSigner(ca)) == nil
}

// asCRLSigner adds the usage cRLSign, which a CA from the first release lacks. A key that
// can issue an admin's certificate gains no power by it.
func asCRLSigner(ca *x509.Certificate) *x509.Certificate {
	signer := *ca
	signer.KeyUsage |= x509.KeyUsageCRLSign

	return &signer
}

// entryFor returns the entry that revokes a certificate, or nil.
func (r revocations) entryFor(issuer []byte, serial *big.Int) *x509.RevocationListEntry {
	for _, list := range r {
		i := slices.IndexFunc(list.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(serial) == 0 })
		if i >= 0 && bytes.Equal(list.RawIssuer, issuer) {
			return &list.RevokedCertificateEntries[i]
		}
	}

	return nil
}

// revocations reads the CRLFile in the CA's directory.
func (a *Authority) revocations() (lists revocations, _ error) {
	text, err := readCRL(a.dir)
	if err == nil {
		lists, err = parseCRL(text, a.Bundle)
	}

	if err != nil {
		return nil, fmt.Errorf("read the revoked certificates in %s: %w; restore the file from a node, or remove it and revoke them all again", a.dir, err)
	}

	return lists, nil
}

func (r revocations) write(dir string) error {
	var text []byte
	for _, list := range r {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: list.Raw})...)
	}

	_, err := fsutil.WriteFile(filepath.Join(dir, CRLFile), text, 0o644)

	return err
}

// Issued reports whether the CA has signed a certificate.
func (a *Authority) Issued(certificate *x509.Certificate) bool {
	return certificate.CheckSignatureFrom(a.signer.Leaf) == nil
}

// Revoke adds certificates to the CA's list in its directory, and returns how many that has now.
func (a *Authority) Revoke(serials ...*big.Int) (total int, _ error) {
	lists, err := a.revocations()
	if err != nil {
		return 0, err
	}

	// The list is valid for as long as the CA, because nothing would renew it on the nodes.
	ca, now := a.signer.Leaf, time.Now()
	own := &x509.RevocationList{RawIssuer: ca.RawSubject, Number: big.NewInt(now.UnixMicro()), ThisUpdate: now.Add(-backdate), NextUpdate: ca.NotAfter}

	var others revocations

	for _, list := range lists {
		if signedBy(list, ca) {
			own.RevokedCertificateEntries = append(own.RevokedCertificateEntries, list.RevokedCertificateEntries...)
		} else {
			others = append(others, list)
		}
	}

	for _, serial := range serials {
		if (revocations{own}).entryFor(ca.RawSubject, serial) == nil {
			own.RevokedCertificateEntries = append(own.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: serial, RevocationTime: now})
		}
	}

	key, _ := a.signer.PrivateKey.(crypto.Signer) // every key that crypto/tls loads is one
	if own.Raw, err = x509.CreateRevocationList(rand.Reader, own, asCRLSigner(ca), key); err != nil {
		return 0, fmt.Errorf("sign the revocation list: %w", err)
	}

	return len(own.RevokedCertificateEntries), append(others, own).write(a.dir)
}

// FormatSerial writes a serial number as logs and messages show it.
func FormatSerial(serial *big.Int) string { return fmt.Sprintf("%x", serial.Bytes()) }

// ParseSerial reads a serial number as FormatSerial or openssl writes it. It refuses one that is too short
// to be from this package, so that a name or a part of a number does not revoke nothing unnoticed.
func ParseSerial(text string) (_ *big.Int, ok bool) {
	const minBits = 128

	digits := strings.NewReplacer("serial=", "", "0x", "", ":", "").Replace(strings.TrimSpace(text))
	serial, ok := new(big.Int).SetString(digits, 16)

	return serial, ok && serial.Sign() > 0 && serial.BitLen() > minBits && serial.BitLen() <= 160
}
