package client

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"

	"go.yaml.in/yaml/v4"
)

// Config is the current context of a client config: a file in talosconfig format, as `keelson pki client` prints it.
type Config struct {
	// Nodes are the context's nodes, or else its endpoints.
	Nodes []string
	// TLS is for WithNode.
	TLS *tls.Config
}

// LoadConfig reads a client config. Its errors never quote the file, because it holds a key.
func LoadConfig(path string) (*Config, error) {
	const largest = 1 << 20

	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the client config: %w", err)
	}

	defer func() { _ = file.Close() }()

	text, err := io.ReadAll(io.LimitReader(file, largest))
	if err != nil {
		return nil, fmt.Errorf("read the client config: %w", err)
	}

	config, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("the client config %s %w", path, err)
	}

	return config, nil
}

func parseConfig(text []byte) (*Config, error) {
	var file struct {
		Context  string
		Contexts map[string]struct {
			Endpoints, Nodes []string
			CA, Crt, Key     string
		}
	}

	if yaml.Unmarshal(text, &file) != nil || len(file.Contexts) == 0 {
		return nil, errors.New("is not in talosconfig format")
	}

	current, found := file.Contexts[file.Context]
	if !found {
		return nil, errors.New("has no entry in contexts for its current context")
	}

	// Invalid base64 is reported below, as invalid PEM.
	decode := func(text string) []byte {
		decoded, _ := base64.StdEncoding.DecodeString(text)

		return decoded
	}

	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(decode(current.CA)) {
		return nil, errors.New("has no certificate in ca, as PEM in base64")
	}

	pair, err := tls.X509KeyPair(decode(current.Crt), decode(current.Key))
	if err != nil {
		return nil, errors.New("has no certificate in crt that matches its key, both as PEM in base64")
	}

	if len(current.Nodes) == 0 {
		current.Nodes = current.Endpoints
	}

	return &Config{Nodes: current.Nodes, TLS: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: authorities, Certificates: []tls.Certificate{pair}}}, nil
}
