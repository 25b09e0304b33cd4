package pki_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

const year = 365 * 24 * time.Hour

// newDir returns a directory with a CA and a server certificate for node.example and 192.0.2.1.
func newDir(t *testing.T) (string, *pki.Authority) {
	t.Helper()

	dir := filepath.Join(t.TempDir(), "pki")
	ca, err := pki.CreateAuthority(dir)
	require.NoError(t, err)

	_, err = ca.WriteServer(dir, []string{"node.example", "192.0.2.1"}, year)
	require.NoError(t, err)

	return dir, ca
}

func newClient(t *testing.T, ca *pki.Authority, role pki.Role) tls.Certificate {
	t.Helper()

	pair, err := ca.Client("alice", role, time.Hour)
	require.NoError(t, err)

	certificate, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	require.NoError(t, err)

	return certificate
}

// handshake connects over a pipe, and returns the role that the server sees.
func handshake(t *testing.T, server *pki.Server, ca *pki.Authority, host string, certificates ...tls.Certificate) (pki.Role, error) {
	t.Helper()

	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(ca.Bundle))

	clientEnd, serverEnd := net.Pipe()
	defer func() { _ = serverEnd.Close() }()

	go func() {
		// Reading performs the handshake, and then receives the server's alert, if any.
		_, _ = tls.Client(clientEnd, &tls.Config{RootCAs: roots, ServerName: host, Certificates: certificates}).Read(make([]byte, 1))
		_ = clientEnd.Close()
	}()

	conn := tls.Server(serverEnd, server.Config())
	if err := conn.HandshakeContext(t.Context()); err != nil {
		return pki.NoRole, err
	}

	return pki.RoleOf(conn.ConnectionState().PeerCertificates[0]), nil
}

func TestOnlyClientsOfTheCAConnect(t *testing.T) {
	dir, ca := newDir(t)
	_, otherCA := newDir(t)

	server, err := pki.OpenServer(dir)
	require.NoError(t, err)

	for host, want := range map[string]pki.Role{"node.example": pki.Reader, "192.0.2.1": pki.Admin} {
		role, err := handshake(t, server, ca, host, newClient(t, ca, want))
		require.NoError(t, err)
		assert.Equal(t, want, role)
	}

	_, err = handshake(t, server, ca, "node.example")
	require.Error(t, err, "no certificate")

	_, err = handshake(t, server, ca, "node.example", newClient(t, otherCA, pki.Admin))
	require.Error(t, err, "another CA")
}

func TestKeysArePrivate(t *testing.T) {
	dir, _ := newDir(t)

	for name, want := range map[string]os.FileMode{".": 0o700, pki.CAKeyFile: 0o600, pki.ServerKeyFile: 0o600, pki.CAFile: 0o644} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), name)
	}
}

func TestOpenAuthority(t *testing.T) {
	_, err := pki.OpenAuthority(t.TempDir())
	require.ErrorIs(t, err, pki.ErrNoAuthority)

	// Reporting half a CA as ErrNoAuthority would make the caller overwrite it.
	dir, _ := newDir(t)
	require.NoError(t, os.Remove(filepath.Join(dir, pki.CAKeyFile)))

	_, err = pki.OpenAuthority(dir)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NotErrorIs(t, err, pki.ErrNoAuthority)

	require.NoError(t, os.Rename(filepath.Join(dir, pki.ServerKeyFile), filepath.Join(dir, pki.CAKeyFile)))

	_, err = pki.OpenAuthority(dir)
	require.ErrorContains(t, err, "does not match")

	require.NoError(t, os.Rename(filepath.Join(dir, pki.ServerFile), filepath.Join(dir, pki.CAFile)))

	_, err = pki.OpenAuthority(dir)
	require.ErrorContains(t, err, "is not a CA")
}

func TestNoCertificateOutlivesTheCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, ca := newDir(t)

		pair, err := ca.Client("alice", pki.Reader, 20*year)
		require.NoError(t, err)
		assert.Equal(t, 10*year, time.Until(pair.Expires))

		time.Sleep(10*year + time.Second)

		_, err = pki.OpenAuthority(dir)
		assert.ErrorContains(t, err, "has expired")
	})
}

func TestWriteServerDoesNotReplaceAnotherCA(t *testing.T) {
	_, ca := newDir(t)
	otherDir, other := newDir(t)

	_, err := ca.WriteServer(otherDir, []string{"a"}, year)
	require.ErrorContains(t, err, "holds another CA")

	kept, err := pki.OpenAuthority(otherDir)
	require.NoError(t, err)
	assert.Equal(t, other.Bundle, kept.Bundle)
}

func TestServerHost(t *testing.T) {
	dir, ca := newDir(t)
	assert.Equal(t, "node.example", pki.ServerHost(dir))
	assert.Empty(t, pki.ServerHost(t.TempDir()))

	_, err := ca.WriteServer(dir, []string{"*.example"}, year)
	require.NoError(t, err)
	assert.Empty(t, pki.ServerHost(dir))
}

func TestServerReloadsAndKeepsTheLastValidFiles(t *testing.T) {
	dir, ca := newDir(t)

	server, err := pki.OpenServer(dir)
	require.NoError(t, err)

	renewed, err := ca.WriteServer(dir, []string{"node.example"}, 2*year)
	require.NoError(t, err)

	expires, err := server.Check()
	require.NoError(t, err)
	assert.WithinDuration(t, renewed.Expires, expires, 0)

	for _, name := range []string{pki.CAFile, pki.ServerKeyFile} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("corrupt"), 0o600))

		expires, err = server.Check()
		require.Error(t, err, name)
		assert.WithinDuration(t, renewed.Expires, expires, 0)

		_, err = handshake(t, server, ca, "node.example", newClient(t, ca, pki.Reader))
		require.NoError(t, err, name)
	}

	for _, bad := range []string{dir, t.TempDir(), ""} {
		_, err = pki.OpenServer(bad)
		assert.ErrorContains(t, err, "keelson pki init", bad)
	}
}

func TestRoles(t *testing.T) {
	for name, want := range map[string]pki.Role{"reader": pki.Reader, "os:operator": pki.Operator, "admin": pki.Admin, "none": pki.NoRole, "": pki.NoRole} {
		role, err := pki.ParseRole(name)
		assert.Equal(t, want, role, name)
		assert.Equal(t, want == pki.NoRole, err != nil, name)
	}

	roleOf := func(usages []x509.ExtKeyUsage, organizations ...string) pki.Role {
		return pki.RoleOf(&x509.Certificate{ExtKeyUsage: usages, Subject: pkix.Name{Organization: organizations}})
	}
	client := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}

	assert.Equal(t, pki.Operator, roleOf(client, "os:reader", "os:operator"))
	assert.Equal(t, pki.NoRole, roleOf(client, "admin"))
	assert.Equal(t, pki.NoRole, roleOf(nil, "os:admin"))
}
