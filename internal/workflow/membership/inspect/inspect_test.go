package inspect_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/membership/inspect"
)

// fakeHost is a directory with a kubelet's files, and a /proc in which process 42 started a minute ago.
type fakeHost string

func (h fakeHost) write(name, text string) {
	name = filepath.Join(string(h), name)
	ensure.Value(fsutil.WriteFile(name, []byte(text), 0o700))
	ensure.NoError(os.Chtimes(name, time.Time{}, time.Now().Add(-time.Hour)))
}

func (h fakeHost) link(name, target string) {
	_ = os.Remove(filepath.Join(string(h), name))
	ensure.NoError(os.Symlink(filepath.Join(string(h), target), filepath.Join(string(h), name)))
}

func (h fakeHost) commandLine(args ...string) {
	h.write("proc/42/cmdline", strings.Join(args, "\x00")+"\x00")
}

func (h fakeHost) certificate(file, name string, validFor time.Duration) string {
	certificate, key := testpki.NewCA("cluster").Issue(name, time.Now().Add(validFor))
	h.write(file, certificate+key)

	return certificate + key
}

func newFakeHost(t *testing.T) fakeHost {
	h := fakeHost(t.TempDir())
	h.write("proc/uptime", "100.00 0.00\n")
	h.write("proc/42/stat", "42 (kube let) S"+strings.Repeat(" 0", 18)+" 4000"+strings.Repeat(" 0", 30)+"\n")
	h.write("bin/kubelet-1.34", "#!/bin/sh\necho Kubernetes v1.34.3\n")
	h.link("bin/kubelet", "bin/kubelet-1.34")
	h.link("proc/42/exe", "bin/kubelet-1.34")
	h.link("proc/42/cwd", "")
	h.commandLine(string(h)+"/bin/kubelet", "--config=config.yaml", "--config-dir=conf.d", "--kubeconfig=etc/kubelet.conf", "--cert-dir=pki", "--resolv-conf", "")
	h.write("config.yaml", "{kind: KubeletConfiguration, maxPods: 1, staticPodPath: pods}")
	h.write("etc/kubelet.conf", `{clusters: [{cluster: {server: "https://api:6443", certificate-authority: ca.crt}}], users: [{user: {client-certificate: a.pem, client-key: a.pem}}]}`)
	h.write("etc/ca.crt", testpki.NewCA("cluster").PEM)
	h.certificate("etc/a.pem", "system:node:worker", time.Hour)

	return h
}

func TestRead(t *testing.T) {
	h := newFakeHost(t)
	h.write("conf.d/a.conf", "{kind: KubeletConfiguration, maxPods: 77, colour: blue}")
	h.write("proc/42/environ", "TEST_PROXY=http://me:password@proxy\x00HOME=/\x00")
	rotated := h.certificate("pki/kubelet-client-current.pem", "system:node:worker", time.Hour)

	k, err := inspect.Read(t.Context(), string(h)+"/proc", 42)
	require.NoError(t, err)
	assert.Equal(t, []string{"worker", string(h) + "/bin/kubelet", "1.34.3", "https://api:6443"}, []string{k.Name, k.Binary, k.Version, k.Endpoint})
	assert.Equal(t, []string{""}, k.Flags["resolv-conf"])
	assert.Len(t, k.CA, 1)
	assert.Equal(t, string(ensure.Value(os.ReadFile(string(h)+"/etc/a.pem"))), string(k.Credential))

	effective := ensure.Value(k.Effective())
	assert.EqualValues(t, 77, effective.MaxPods)
	assert.Equal(t, string(h)+"/pods", effective.StaticPodPath)

	require.Len(t, k.Warnings, 2)
	assert.Contains(t, k.Warnings[0], "TEST_PROXY")
	assert.NotContains(t, k.Warnings[0], "password")
	assert.Contains(t, k.Warnings[1], "colour")

	h.write("conf.d/b.conf", "{kind: KubeletConfiguration, rotateCertificates: true}")
	assert.Equal(t, rotated, string(ensure.Value(inspect.Read(t.Context(), string(h)+"/proc", 42)).Credential))
}

func TestReadErrors(t *testing.T) {
	for want, setup := range map[string]func(fakeHost){
		"keeps running":              func(h fakeHost) { _ = os.RemoveAll(string(h) + "/proc/42") },
		"which is not a kubelet":     func(h fakeHost) { h.commandLine("/bin/sh") },
		"has been replaced":          func(h fakeHost) { h.link("proc/42/exe", "bin/kubelet (deleted)") },
		"does not work as a kubelet": func(h fakeHost) { h.write("bin/kubelet-1.34", "#!/bin/sh\n") },
		"without --config":           func(h fakeHost) { h.commandLine("kubelet") },
		"restore the file":           func(h fakeHost) { _ = os.Remove(string(h) + "/config.yaml") },
		"has changed since": func(h fakeHost) {
			_ = os.Chtimes(string(h)+"/config.yaml", time.Time{}, time.Now().Add(-59*time.Second))
		},
		"not a KubeletConfiguration": func(h fakeHost) { h.write("config.yaml", "kind: Pod") },
		"one cluster and one user":   func(h fakeHost) { h.write("etc/kubelet.conf", "{}") },
		"no usable client":           func(h fakeHost) { h.write("etc/a.pem", "") },
		`("admin",`:                  func(h fakeHost) { h.certificate("etc/a.pem", "admin", time.Hour) },
		"is expired":                 func(h fakeHost) { h.certificate("etc/a.pem", "system:node:worker", -time.Hour) },
	} {
		h := newFakeHost(t)
		setup(h)

		_, err := inspect.Read(t.Context(), string(h)+"/proc", 42)
		assert.ErrorContains(t, err, want)
	}
}
