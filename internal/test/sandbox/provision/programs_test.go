//go:build linux

package provision

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const releasedKubelet = "the released kubelet"

// newMachine returns a provisioner for an empty fake machine. handler serves
// the releases.
func newMachine(t *testing.T, handler http.HandlerFunc) (*provisioner, *strings.Builder) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	root, log := t.TempDir(), &strings.Builder{}
	return &provisioner{
		log: log, version: KubernetesVersion, cache: root + "/cache", path: []string{root + "/bin"}, root: root, privileged: true,
		releaseURL: server.URL, talosURL: server.URL,
	}, log
}

// addScript puts a shell script on the machine. It can use the real machine's tools.
func addScript(t *testing.T, p *provisioner, path, body string) string {
	t.Helper()
	path = filepath.Join(p.root, path)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh -e\nPATH=/usr/bin:/bin ROOT='%s'\n%s\n", p.root, body), 0o755))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func cachedFiles(t *testing.T, p *provisioner) []string {
	t.Helper()
	var files []string
	require.NoError(t, fs.WalkDir(os.DirFS(p.cache), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}))
	return files
}

// release serves the checksum of releasedKubelet, and passes requests for the file to program.
func release(program http.HandlerFunc) http.HandlerFunc {
	path := "/v1.31.4/bin/linux/" + runtime.GOARCH + "/kubelet"
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case path + ".sha256":
			_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(releasedKubelet)))
		case path:
			program(w, r)
		default:
			http.NotFound(w, r)
		}
	}
}

func serve(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func TestReleaseIsVerifiedAndCached(t *testing.T) {
	p, log := newMachine(t, release(serve(releasedKubelet)))
	addScript(t, p, "bin/kubelet", "echo Kubernetes v1.31.0")
	addScript(t, p, "cache/partial/kubelet", "left by a killed run")

	path, err := p.program(t.Context(), kubelet, "v1.31.4")
	require.NoError(t, err)
	assert.Equal(t, releasedKubelet, read(t, path))
	assert.True(t, isProgram(path))
	assert.Equal(t, []string{"kubernetes/1.31.4/kubelet"}, cachedFiles(t, p))
	assert.Contains(t, log.String(), "Downloading kubelet 1.31.4")

	log.Reset()
	again, err := p.program(t.Context(), kubelet, "1.31.4")
	require.NoError(t, err)
	assert.Equal(t, path, again)
	assert.Empty(t, log.String())
}

func TestBadReleaseLeavesNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		err     string
	}{
		"bad sum":    {release(serve("something else")), "its SHA-256 is"},
		"no sum":     {http.NotFound, "kubelet.sha256: 404"},
		"empty sum":  {serve(""), "its SHA-256 is"},
		"no program": {release(http.NotFound), "kubelet: 404"},
		"truncated": {release(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, "the rel")
		}), "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := newMachine(t, tc.handler)
			_, err := p.program(t.Context(), kubelet, "1.31.4")
			require.ErrorContains(t, err, tc.err)
			assert.Empty(t, cachedFiles(t, p))
		})
	}
}

func TestConcurrentCallersDownloadOnce(t *testing.T) {
	var downloads atomic.Int32
	p, _ := newMachine(t, release(func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		serve(releasedKubelet)(w, r)
	}))
	p.log = io.Discard
	var callers errgroup.Group
	for range 4 {
		callers.Go(func() error {
			_, err := p.program(t.Context(), kubelet, "1.31.4")
			return err
		})
	}
	require.NoError(t, callers.Wait())
	assert.EqualValues(t, 1, downloads.Load())
}

func TestBadVersion(t *testing.T) {
	p, _ := newMachine(t, http.NotFound)
	for _, version := range []string{"", "1.31", "../1.31.4", "latest"} {
		_, err := p.program(t.Context(), kubelet, version)
		require.ErrorContains(t, err, "is not of the form", version)
	}
}

func TestCondaFetchesWhatThePathLacks(t *testing.T) {
	p, log := newMachine(t, http.NotFound)
	addDistribution(t, p)
	ownKubelet := addScript(t, p, "bin/kubelet", "echo Kubernetes v1.34.0")
	addScript(t, p, "bin/kubectl", "echo Client Version: v1.33.4")
	addScript(t, p, "bin/micromamba", `echo "$@" >"$ROOT/calls"
mkdir -p "$5/bin"; cd "$5/bin"; touch kubectl kube-apiserver kube-controller-manager kube-proxy; chmod +x *`)

	bins, err := p.ensure(t.Context())
	require.NoError(t, err)
	assert.Equal(t, ownKubelet, bins.Kubelet)
	assert.Equal(t, p.cache+"/kubernetes/1.34.3/kubectl", bins.Kubectl)
	assert.Len(t, cachedFiles(t, p), 3)
	assert.Contains(t, read(t, p.root+"/calls"), " --override-channels -c conda-forge kubernetes-server==1.34.3 kubernetes-client==1.34.3\n")
	assert.Contains(t, log.String(), "from conda-forge")
}

func TestCondaFailureIncludesItsOutput(t *testing.T) {
	p, _ := newMachine(t, http.NotFound)
	addScript(t, p, "bin/conda", "echo nothing provides that; exit 1")
	_, err := p.program(t.Context(), kubelet, "1.2.3")
	require.ErrorContains(t, err, "nothing provides that")
}

func TestTalosctlIsVerifiedAgainstItsOwnChecksumLine(t *testing.T) {
	name := "talosctl-linux-" + runtime.GOARCH
	p, _ := newMachine(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1.12.6/sha256sum.txt":
			_, _ = fmt.Fprintf(w, "00  a\n%x  %s\n00  z\n", sha256.Sum256([]byte("talosctl")), name)
		case "/v1.12.6/" + name:
			_, _ = io.WriteString(w, "talosctl")
		}
	})
	path, err := p.program(t.Context(), talosctl, "1.12.6")
	require.NoError(t, err)
	assert.Equal(t, "talosctl", read(t, path))
}

func TestGrpcurlOfAnyVersionIsUsed(t *testing.T) {
	p, _ := newMachine(t, http.NotFound)
	installed := addScript(t, p, "bin/grpcurl", "echo grpcurl dev build")
	path, err := p.program(t.Context(), grpcurl, "1.9.3")
	require.NoError(t, err)
	assert.Equal(t, installed, path)
}
