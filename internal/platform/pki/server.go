package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Server is a daemon's side of TLS. It looks at its files at each use, so that renewed ones need no
// restart, and keeps the last good ones while those on disk are half replaced or damaged.
type Server struct {
	dir string

	mutex  sync.Mutex
	files  [3]string
	config *tls.Config
}

// OpenServer reads a directory.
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

// Config is for the next handshake.
func (s *Server) Config() *tls.Config {
	config, _ := s.current()

	return config
}

// Check returns when the certificate in use expires, and what is wrong with the files, if anything is.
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
		return s.config, errors.New(filepath.Join(s.dir, CAFile) + " holds no certificate")
	}

	s.files, s.config = files, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{pair},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authorities,
		SessionTicketsDisabled: true, // each connection is judged by today's files
	}

	return s.config, nil
}
