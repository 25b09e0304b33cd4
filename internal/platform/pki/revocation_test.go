package pki_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// revoke returns the CA's file afterwards.
func revoke(t *testing.T, dir string, ca *pki.Authority, client tls.Certificate, wantTotal int) []byte {
	t.Helper()

	total, err := ca.Revoke(client.Leaf.SerialNumber)
	require.NoError(t, err)
	assert.Equal(t, wantTotal, total)

	text, err := os.ReadFile(filepath.Join(dir, pki.CRLFile))
	require.NoError(t, err)

	return text
}

func openServer(t *testing.T, dir string) *pki.Server {
	t.Helper()

	server, err := pki.OpenServer(dir)
	require.NoError(t, err)

	return server
}

func TestRevocationsAddUpAndReachNewNodes(t *testing.T) {
	dir, ca := newDir(t)
	first, second, kept := newClient(t, ca, pki.Admin), newClient(t, ca, pki.Reader), newClient(t, ca, pki.Reader)
	running := openServer(t, dir)
	require.NoError(t, running.CheckRevocation(first.Leaf, 0))

	revoke(t, dir, ca, first, 1)
	revoke(t, dir, ca, second, 2)

	block, _ := pem.Decode(revoke(t, dir, ca, first, 2))
	list, err := x509.ParseRevocationList(block.Bytes)
	require.NoError(t, err)
	require.NoError(t, list.CheckSignatureFrom(certs.Parse(ca.Bundle)[0]), "other programs accept the list")

	node := t.TempDir()
	_, err = ca.WriteServer(node, []string{"new"}, year)
	require.NoError(t, err)

	withoutFiles := openServer(t, node)
	require.NoError(t, os.RemoveAll(node))

	for _, server := range []*pki.Server{running, withoutFiles} {
		require.ErrorContains(t, server.CheckRevocation(first.Leaf, 0), "was revoked on")
		require.ErrorContains(t, server.CheckRevocation(second.Leaf, 0), pki.FormatSerial(second.Leaf.SerialNumber))
		require.NoError(t, server.CheckRevocation(kept.Leaf, 0))
	}
}

// The first release's CA lacks the usage cRLSign. Here it also replaces another CA, whose list stays in force.
func TestACAOfTheFirstReleaseRevokes(t *testing.T) {
	dir, previous := newDir(t)
	earlier := newClient(t, previous, pki.Reader)
	revoke(t, dir, previous, earlier, 1)

	certificate, key, err := certs.Issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "old"}, NotAfter: time.Now().Add(year), IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, pki.CAFile), append(certificate, previous.Bundle...), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, pki.CAKeyFile), key, 0o600))

	ca, err := pki.OpenAuthority(dir)
	require.NoError(t, err)

	client, server := newClient(t, ca, pki.Reader), openServer(t, dir)
	revoke(t, dir, ca, client, 1)
	require.ErrorContains(t, server.CheckRevocation(client.Leaf, 0), "was revoked")
	require.ErrorContains(t, server.CheckRevocation(earlier.Leaf, 0), "was revoked")

	sameSerial := *newClient(t, previous, pki.Reader).Leaf
	sameSerial.SerialNumber = client.Leaf.SerialNumber
	assert.NoError(t, server.CheckRevocation(&sameSerial, 0), "a list speaks for its own CA only")
}

func TestAnInvalidListRefusesEveryone(t *testing.T) {
	dir, ca := newDir(t)
	otherDir, other := newDir(t)
	client, file, server := newClient(t, ca, pki.Admin), filepath.Join(dir, pki.CRLFile), openServer(t, dir)
	good, foreign := revoke(t, dir, ca, newClient(t, ca, pki.Reader), 1), revoke(t, otherDir, other, client, 1)

	block, _ := pem.Decode(good)
	block.Bytes[len(block.Bytes)-1]++

	for name, c := range map[string]struct {
		text []byte
		want string
	}{
		"empty":                {nil, "is damaged"},
		"truncated":            {good[:len(good)/2], "is damaged"},
		"the second truncated": {slices.Concat(good, good[:5]), "is damaged"},
		"the first unreadable": {slices.Concat(good[:40], []byte("!"), good[40:], good), "is damaged"},
		"a certificate":        {ca.Bundle, "is damaged"},
		"a changed byte":       {pem.EncodeToMemory(block), "was not signed by a CA in ca.crt"},
		"another CA's":         {foreign, "was not signed by a CA in ca.crt"},
	} {
		require.NoError(t, os.WriteFile(file, c.text, 0o600))
		require.ErrorContains(t, server.CheckRevocation(client.Leaf, 0), c.want, name)
		require.ErrorContains(t, openServer(t, dir).CheckCRL(), "refuses all remote clients", name)

		_, err := ca.Revoke(client.Leaf.SerialNumber)
		require.ErrorContains(t, err, c.want, "%s: a new list would drop the earlier entries", name)
	}

	require.NoError(t, os.WriteFile(file, append([]byte("\ufeff"), bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n"))...), 0o600))
	require.NoError(t, server.CheckRevocation(client.Leaf, 0))

	require.NoError(t, os.Remove(file))
	require.NoError(t, os.Symlink("absent", file))
	assert.ErrorIs(t, server.CheckRevocation(client.Leaf, 0), os.ErrNotExist)
}

func TestParseSerial(t *testing.T) {
	const digits = "0d1c0e7a9b3f48d2a6c4e8f0b1d3957a2c4e6f80"

	for _, text := range []string{
		digits, digits[1:], "0x" + digits + "\r", "serial=0D1C0E7A9B3F48D2A6C4E8F0B1D3957A2C4E6F80", "0d:1c:0e:7a:9b:3f:48:d2:a6:c4:e8:f0:b1:d3:95:7a:2c:4e:6f:80",
	} {
		serial, ok := pki.ParseSerial(text)
		require.True(t, ok, text)
		assert.Equal(t, digits, pki.FormatSerial(serial))
	}

	serial, _ := new(big.Int).SetString(digits, 16)

	for _, text := range []string{"", "alice", "abe", digits[:20], "-" + digits, digits + "00", serial.String()} {
		_, ok := pki.ParseSerial(text)
		assert.False(t, ok, text)
	}
}
