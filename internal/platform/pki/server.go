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
}

// OpenServer loads the certificates in a directory.
func OpenServer(dir string) (*Server, error) {
	if dir == "" {
		return nil, errors.New("listening on TCP needs a directory of certificates; `keelson pki init` makes one")
	}

	s := &Server{dir: dir}
	if _, err := s.current(); err != nil {
		return nil, fmt.Errorf("%w; `keelson pki init` makes the files for --pki-dir", err)
	}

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

func (s *Server) current() (*tls.Config, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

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
