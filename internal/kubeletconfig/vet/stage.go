package vet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/keelson-project/keelson/resources/k8s"
)

// The kubelet reaches its binary and its files through inherited descriptors. They work
// even where its user may not enter the directories above.
const (
	binaryPath = "/proc/self/fd/3"
	stagePath  = "/proc/self/fd/4"
	configPath = stagePath + "/kubelet.yaml"
	// fusePath does not exist. A kubelet that ran past the stop would fail on it next.
	fusePath = stagePath + "/absent"
)

// probeArgs returns the spec's arguments, made harmless, followed by the stop.
func probeArgs(specArgs []string) ([]string, error) {
	// Kubelet 1.25 opens its log files before the stop, and can be told to keep its verdict there.
	redirected := map[string]string{"log-dir": stagePath, "log-file": stagePath + "/log", "logtostderr": "true"}
	form := regexp.MustCompile(`^--([a-z][a-z0-9_-]*)=`)

	var args []string

	for i, arg := range specArgs {
		// A bare flag could swallow the next argument, and a lone -- would end the flags.
		match := form.FindStringSubmatch(arg)
		if match == nil {
			return nil, fmt.Errorf("argument %d is not of the form --key=value", i+1)
		}

		switch name := flagName(match[1]); name {
		case "lock-file", "exit-on-lock-contention", "config", "config-dir", "cert-dir", "client-ca-file",
			"kubeconfig", "bootstrap-kubeconfig", "root-dir", "help", "version":
		default:
			if value, ok := redirected[name]; ok && arg != match[0] {
				arg = match[0] + value
			}

			// No program can be given a NUL. Build reports it.
			args = append(args, strings.ReplaceAll(arg, "\x00", `\0`))
		}
	}

	return append(args,
		"--config="+configPath,
		"--cert-dir="+stagePath,
		"--client-ca-file="+stagePath+"/kubelet.crt",
		"--root-dir="+stagePath+"/root",
		"--kubeconfig="+fusePath,
		"--bootstrap-kubeconfig=",
		"--lock-file=",
		"--exit-on-lock-contention=true",
	), nil
}

func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

// stage writes the kubelet's files into a new directory under private, which keeps other
// processes of the probe's user away from them.
func stage(private string, config k8s.Document) (string, error) {
	cert, key, err := servingPair()
	if err != nil {
		return "", err
	}

	dir := filepath.Join(private, "stage")

	return dir, errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, filepath.Base(configPath)), []byte(config), 0o600),
		os.WriteFile(filepath.Join(dir, "kubelet.crt"), cert, 0o600),
		os.WriteFile(filepath.Join(dir, "kubelet.key"), key, 0o600),
	)
}

// servingPair spares the kubelet from making an RSA pair, which would take most of the
// probe's time. The certificate also stands in for the client CA.
func servingPair() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}

	now := time.Now()
	template := &x509.Certificate{NotBefore: now, NotAfter: now.Add(time.Hour), IsCA: true, BasicConstraintsValid: true}

	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}

	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, nil, err
	}

	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), nil
}
