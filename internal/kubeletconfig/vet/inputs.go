package vet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/keelson-project/keelson/resources/k8s"
)

// A kubelet process reaches its binary and its files through inherited file descriptors. These work
// even if its user may not enter the parent directories.
const (
	fdBinary   = "/proc/self/fd/3"
	fdDir      = "/proc/self/fd/4"
	configPath = fdDir + "/kubelet.yaml"
	// missingKubeconfig is a second safeguard: a kubelet that gets past the sentinel error fails on it next.
	missingKubeconfig = fdDir + "/absent"
)

// validationArgs returns the spec's arguments with all writes redirected to dir, followed by those
// that cause the sentinel error.
func validationArgs(specArgs []string, dir string) ([]string, error) {
	// Kubelet 1.25 opens its log files during validation, and can be configured to log errors only there.
	overrides := map[string]string{"log-dir": dir, "log-file": dir + "/log", "logtostderr": "true"}
	form := regexp.MustCompile(`^--([a-z][a-z0-9_-]*)=`)

	var args []string

	for i, arg := range specArgs {
		// A flag without a value could consume the next argument, and a lone -- would end the flags.
		match := form.FindStringSubmatch(arg)
		if match == nil {
			return nil, fmt.Errorf("argument %d is not of the form --key=value", i+1)
		}

		switch name := flagName(match[1]); name {
		case "lock-file", "exit-on-lock-contention", "config", "config-dir", "cert-dir", "client-ca-file",
			"kubeconfig", "bootstrap-kubeconfig", "root-dir", "help", "version":
		default:
			if value, ok := overrides[name]; ok && arg != match[0] {
				arg = match[0] + value
			}

			// An argument cannot contain NUL. kubelet.Build reports that.
			args = append(args, strings.ReplaceAll(arg, "\x00", `\0`))
		}
	}

	return append(args,
		"--config="+filepath.Join(dir, filepath.Base(configPath)),
		"--cert-dir="+dir,
		"--client-ca-file="+dir+"/kubelet.crt",
		"--root-dir="+dir+"/root",
		"--kubeconfig="+filepath.Join(dir, filepath.Base(missingKubeconfig)),
		"--bootstrap-kubeconfig=",
		"--lock-file=",
		"--exit-on-lock-contention=true",
	), nil
}

func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

// writeFiles creates dir with the config and a serving certificate, which is also the client CA.
// Without one the kubelet would generate an RSA key, which takes longer than the validation itself.
func writeFiles(dir string, config k8s.Document) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}

	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "kubelet"}, key)
	if err != nil {
		return err
	}

	certPEM, certErr := cert.EncodeCertificates(certificate)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)

	return errors.Join(certErr, keyErr,
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, filepath.Base(configPath)), []byte(config), 0o600),
		os.WriteFile(filepath.Join(dir, "kubelet.crt"), certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, "kubelet.key"), keyPEM, 0o600),
	)
}
