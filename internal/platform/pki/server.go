package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Server provides the daemon's TLS config. It rereads its files at each use, so that renewal needs no
// restart, and keeps the last valid config while the files are partly replaced or corrupt.
type Server struct {
	dir string

	mutex  sync.Mutex
	files  [3]string
	config *tls.Config
	crl    loadedCRL
	// used has the serial numbers that FirstUse has seen.
	used map[string]bool
}

// loadedCRL is the result of the last read of CRLFile.
type loadedCRL struct {
	at time.Time
	// sources has the files that the result comes from, so that signatures are verified only after a change.
	sources string
	lists   revocations
	err     error
}

// OpenServer loads the certificates in a directory.
func OpenServer(dir string) (*Server, error) {
	if dir == "" {
		return nil, errors.New("listening on TCP needs a directory of certificates; `keelson pki init` makes one")
	}

	s := &Server{dir: dir, used: map[string]bool{}}
	if _, err := s.current(); err != nil {
		return nil, fmt.Errorf("%w; `keelson pki init` makes the files for --pki-dir", err)
	}

	// An invalid list must not keep the daemon from supervising the kubelet.
	s.reloadCRL()

	return s, nil
}

// Config returns the config for the next handshake.
func (s *Server) Config() *tls.Config {
	config, _ := s.current()

	return config
}

// Check returns when the certificate in use expires, and any error in loading the files.
func (s *Server) Check() (time.Time, error) {
	config, err := s.current()

	return config.Certificates[0].Leaf.NotAfter, err
}

// CheckRevocation returns an error for a revoked certificate, and for every certificate while the revocation
// list is invalid. It reads the list again unless it has done so within maxAge.
func (s *Server) CheckRevocation(certificate *x509.Certificate, maxAge time.Duration) error {
	lists, err := s.revocations(maxAge)
	if err != nil {
		return err
	}

	if entry := lists.entryFor(certificate.RawIssuer, certificate.SerialNumber); entry != nil {
		return fmt.Errorf("your certificate (serial %s) was revoked on %s; ask for a new client config from `keelson pki client`",
			FormatSerial(certificate.SerialNumber), entry.RevocationTime.Format("2006-01-02 15:04 MST"))
	}

	return nil
}

// FirstUse is true the first time that it is called with a certificate.
func (s *Server) FirstUse(certificate *x509.Certificate) bool {
	const maxRemembered = 1024

	s.mutex.Lock()
	defer s.mutex.Unlock()

	if len(s.used) >= maxRemembered {
		clear(s.used)
	}

	serial := FormatSerial(certificate.SerialNumber)
	first := !s.used[serial]
	s.used[serial] = true

	return first
}

// CheckCRL returns an error while the revocation list is invalid.
func (s *Server) CheckCRL() error {
	_, err := s.revocations(0)

	return err
}

func (s *Server) revocations(maxAge time.Duration) (revocations, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	if time.Since(s.crl.at) >= maxAge {
		s.reloadCRL()
	}

	if s.crl.err != nil {
		return nil, fmt.Errorf("the node refuses all remote clients, because it cannot tell which are revoked: %w; copy %s from the CA's directory to %s again", s.crl.err, CRLFile, s.dir)
	}

	return s.crl.lists, nil
}

func (s *Server) reloadCRL() {
	_, incomplete := s.reload()
	text, err := readCRL(s.dir)

	switch sources := s.files[0] + "\n" + string(text); {
	case err != nil:
		s.crl = loadedCRL{err: err}
	case text == nil && incomplete != nil: // the previous certificates stay in use, and so must their list
	case text == nil:
		s.crl = loadedCRL{}
	case sources != s.crl.sources:
		s.crl.sources = sources
		s.crl.lists, s.crl.err = parseCRL(text, []byte(s.files[0]))
	}

	s.crl.at = time.Now()
}

func (s *Server) current() (*tls.Config, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	return s.reload()
}

func (s *Server) reload() (*tls.Config, error) {
	var files [3]string

	for i, name := range []string{CAFile, ServerFile, ServerKeyFile} {
		content, err := os.ReadFile(filepath.Join(s.dir, name))
		if err != nil {
			return s.config, err
		}

		files[i] = string(content)
	}

	if s.config != nil && files == s.files {
		return s.config, nil
	}

	pair, err := tls.X509KeyPair([]byte(files[1]), []byte(files[2]))
	if err != nil {
		return s.config, fmt.Errorf("read %s with its key: %w", filepath.Join(s.dir, ServerFile), err)
	}

	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(files[0])) {
		return s.config, errors.New(filepath.Join(s.dir, CAFile) + " contains no certificate")
	}

	s.files, s.config = files, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{pair},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authorities,
		SessionTicketsDisabled: true, // verify each connection against the current CA
	}

	return s.config, nil
}

// Role is what a caller may do. Each role includes those before it.
type Role int

// The roles.
const (
	NoRole Role = iota
	Reader
	Operator
	Admin
)

// A certificate's organization is this prefix followed by a role's name, as in Talos.
const rolePrefix = "os:"

func (r Role) String() string { return [...]string{"none", "reader", "operator", "admin"}[r] }

// ParseRole takes a name such as "reader" or "os:reader".
func ParseRole(name string) (Role, error) {
	for role := Reader; role <= Admin; role++ {
		if strings.TrimPrefix(name, rolePrefix) == role.String() {
			return role, nil
		}
	}

	return NoRole, fmt.Errorf("there is no role %q; use reader, operator or admin", name)
}

// RoleOf returns the highest role that a verified certificate names. A certificate without the
// client usage has no role, because TLS accepts one that lists no usage for any purpose.
func RoleOf(certificate *x509.Certificate) Role {
	if !slices.Contains(certificate.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		return NoRole
	}

	role := Admin
	for role > NoRole && !slices.Contains(certificate.Subject.Organization, rolePrefix+role.String()) {
		role--
	}

	return role
}
