//go:build linux && e2e

package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"flag"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

//nolint:gochecknoglobals // test flags must be registered before the tests run
var recordSample = flag.Bool("upgrade.record", false, "run the released build, and store what it writes in "+samplePath)

const (
	samplePath   = "testdata/release.yaml"
	sampleHeader = "# What the released build wrote on a test host. Recorded by TestUpgradeFromTheRelease with -upgrade.record; do not edit.\n"

	// Keelson names a pinned kubelet by its checksum, which differs between builds of one kubelet
	// version. The sample pins this script instead, so its digest is the same on every machine.
	sampleKubelet = "#!/bin/sh\nexec /usr/local/bin/kubelet \"$@\"\n"
)

// releaseSample is enough to rebuild a node that the release ran, without the release's binaries.
type releaseSample struct {
	Files map[string]sampleFile `json:"files"`
	// KubeletArgs and KubeletEnv are what the release started the kubelet with.
	KubeletArgs []string           `json:"kubeletArgs"`
	KubeletEnv  []string           `json:"kubeletEnv"`
	History     []releasedRevision `json:"history"`
}

type sampleFile struct {
	Mode    fs.FileMode `json:"mode"`
	Content string      `json:"content"`
}

func readReleaseSample(t *testing.T) releaseSample {
	data, err := os.ReadFile(samplePath)
	require.NoError(t, err)

	var sample releaseSample

	require.NoError(t, yaml.UnmarshalStrict(data, &sample))

	return sample
}

// restore returns a node with the sample's files, its kubelet and a pod running, and no daemon.
func (s releaseSample) restore(t *testing.T) *node {
	n := newSampleNode(t, []byte(s.Files["/etc/kubernetes/pki/ca.crt"].Content))

	for path, file := range s.Files {
		n.must(n.WriteFile(path, []byte(file.Content), file.Mode))
	}

	// A stored serving certificate would expire, and renewing it restarts the kubelet.
	certificate, key := testpki.NewCA("serving").Issue(n.Name, time.Now().AddDate(1, 0, 0))
	n.must(n.WriteFile("/var/lib/kubelet/pki/kubelet.crt", []byte(certificate), 0o600))
	n.must(n.WriteFile("/var/lib/kubelet/pki/kubelet.key", []byte(key), 0o600))
	n.sh("mkdir -p /etc/kubernetes/manifests /var/lib/keelson/logs")

	command := []string{"--unit=released-kubelet", "--property=StandardOutput=append:/var/lib/keelson/logs/kubelet.log"}
	for _, variable := range s.KubeletEnv {
		command = append(command, "--setenv="+variable)
	}

	_, err := n.Run(n.ctx(), "systemd-run", append(command, s.KubeletArgs...)...)
	n.must(err)
	n.ready(n.Name)
	n.runPod()

	return n
}

// newSampleNode boots a host that is the same in every run: its name and address, its kubelet's
// version, and its cluster's CA and token are all part of what the release wrote.
func newSampleNode(t *testing.T, caCert []byte, dirs ...string) *node {
	caKey := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: ensure.Value(x509.MarshalECPrivateKey(sampleCAKey()))})
	r := ownRigWith(t, sandbox.ClusterOptions{CACert: caCert, CAKey: caKey, Token: "abcdef.0123456789abcdef"})

	n := newNamedNode(t, r, sandbox.HostOptions{Name: "sample", Programs: []string{kubeletBinary(t, "1.34.3")}, Dirs: dirs})
	n.must(n.WriteFile("/usr/local/bin/sample-kubelet", []byte(sampleKubelet), 0o755))

	return n
}

// sampleCAKey is derived from a constant, so that the repository holds no private key.
func sampleCAKey() *ecdsa.PrivateKey {
	seed := sha256.Sum256([]byte("the CA of the upgrade test's cluster"))

	return ensure.Value(ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:]))
}

func recordReleaseSample(t *testing.T) {
	key, template := sampleCAKey(), &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caCert := ensure.Value(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))

	release := buildRelease(t)
	n := newSampleNode(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caCert}), release)

	// With mode auto, the kubelet's config would depend on the machine that runs the test.
	n.hostConfig("kubeletBinary: /usr/local/bin/sample-kubelet, mode: container")
	n.runRelease(release)

	pid := n.healthy()
	sample := releaseSample{
		Files:       map[string]sampleFile{},
		KubeletArgs: strings.Split(n.sh(`ls /var/lib/keelson/kubelets/*/kubelet; tail -z -n +2 /proc/%d/cmdline | tr '\0' '\n'`, pid), "\n"),
		KubeletEnv:  strings.Split(n.sh(`tr '\0' '\n' < /proc/%d/environ | grep ^KEELSON_`, pid), "\n"),
		History:     n.historyFrom(release + "/keelson"),
	}

	// The kubelet writes its own kubeconfig when it bootstraps.
	paths := n.sh("find /etc/keelson /etc/kubernetes /var/lib/keelson /var/lib/kubelet/pki/keelson-* -type f ! -path '*/logs/*' ! -name kubeconfig-kubelet")
	for path := range strings.FieldsSeq(paths) {
		sample.Files[path] = sampleFile{ensure.Value(os.Stat(n.Path(path))).Mode(), string(ensure.Value(os.ReadFile(n.Path(path))))}
	}

	n.must(os.WriteFile(samplePath, append([]byte(sampleHeader), ensure.Value(yaml.Marshal(sample))...), 0o644))
}
