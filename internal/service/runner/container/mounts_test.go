//go:build linux

package container

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/resources/k8s"
)

func bind(source, destination string, options ...string) k8s.Mount {
	return k8s.Mount{Type: "bind", Source: source, Destination: destination, Options: options}
}

func summaries(mounts []specs.Mount) []string {
	var lines []string
	for _, m := range mounts {
		lines = append(lines, m.Source+" "+m.Destination+" "+strings.Join(m.Options, ","))
	}

	return lines
}

func TestArrange(t *testing.T) {
	const (
		run  = "/run /run rbind,rslave,rw"
		root = "/var/lib/kubelet /var/lib/kubelet rbind,rshared,rw"
	)

	for name, c := range map[string]struct {
		paths   []hostPath
		extras  []k8s.Mount
		want    []string
		refused *nestingError
	}{
		"a path that another mount shows is skipped": {
			paths: []hostPath{{"/run/containerd", readWrite}, {"/var/lib/kubelet/pki", readOnly}, {"/var/lib/kubelet/root", sharedMounts}},
			want:  []string{run, root},
		},
		"a root directory is shared inside one that is not": {
			paths: []hostPath{{"/run/kubelet", sharedMounts}},
			want:  []string{run, "/run/kubelet /run/kubelet rbind,rshared,rw", root},
		},
		"the wider access wins": {
			paths: []hostPath{{"/srv/a", readOnly}, {"/srv/a", readWrite}},
			want:  []string{run, "/srv/a /srv/a rbind,rslave,rw", root},
		},
		"a writable path inside a read-only mount is kept": {
			paths: []hostPath{{"/srv", readOnly}, {"/srv/logs", createIfMissing}},
			want:  []string{run, "/srv /srv rbind,rslave,ro", "/srv/logs /srv/logs rbind,rslave,rw", root},
		},
		"the runtime's state comes first": {
			paths: []hostPath{{"/srv/deep/down/state", readWrite}},
			want:  []string{run, "/srv/deep/down/state /srv/deep/down/state rbind,rslave,rw", root},
		},
		"an extra mount replaces the agent's": {
			extras: []k8s.Mount{bind("/other", "/run/", "bind", "ro")},
			want:   []string{"/other /run bind,ro,rslave", root},
		},
		"a shared extra mount has its submounts, and needs none inside": {
			extras: []k8s.Mount{bind("/srv/a", "/srv/a", "bind", "rshared"), bind("/srv", "/srv", "bind", "rshared"), bind("/srv", "/srv", "rshared")},
			want:   []string{run, "/srv /srv rshared,rbind", root},
		},
		"a shared extra mount may hold the root directory": {
			extras: []k8s.Mount{bind("/var/lib", "/var/lib", "rbind", "rshared")},
			want:   []string{run, "/var/lib /var/lib rbind,rshared"},
		},
		"a path with the same prefix is not nested": {
			extras: []k8s.Mount{{Source: "/srv", Destination: "/var/lib/kubelet2"}},
			want:   []string{run, root, "/srv /var/lib/kubelet2 rbind,rslave"},
		},
		"other file system types are unchanged": {
			extras: []k8s.Mount{{Type: "tmpfs", Source: "tmpfs", Destination: "/run/scratch", Options: []string{"size=1m"}}},
			want:   []string{run, "tmpfs /run/scratch size=1m", root},
		},
		"another source inside the root directory is refused": {
			extras:  []k8s.Mount{bind("/srv", "/var/lib/kubelet/x")},
			refused: &nestingError{"/var/lib/kubelet/x", "/var/lib/kubelet"},
		},
		"the root directory inside another source is refused": {
			extras:  []k8s.Mount{bind("/srv", "/var/lib", "rshared")},
			refused: &nestingError{"/var/lib/kubelet", "/var/lib"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			paths := append([]hostPath{{"/var/lib/kubelet", sharedMounts}, {"/run", readWrite}}, c.paths...)

			mounts, err := arrange(paths, c.extras, "/run/containerd", "/srv/deep/down/state")
			if c.refused != nil {
				assert.Equal(t, c.refused, err)

				return
			}

			require.NoError(t, err)
			assert.Equal(t, c.want, summaries(mounts))
		})
	}
}

func TestExtraMountsKeepTheirMappings(t *testing.T) {
	extra := bind("/srv", "/srv")
	extra.UIDMappings = []k8s.IDMapping{{ContainerID: 1, HostID: 2, Size: 3}}

	assert.Equal(t, []specs.LinuxIDMapping{{ContainerID: 1, HostID: 2, Size: 3}}, extraMount(extra).UIDMappings)
	assert.False(t, inPlace(extraMount(extra)))
}

func TestHostPathsFollowTheSettings(t *testing.T) {
	l, err := launch.New(k8s.KubeletSpecSpec{
		Args: []string{"--image-credential-provider-bin-dir=/opt/providers", "--root-dir=/data/kubelet/", "--volume-plugin-dir=/opt/flex"},
		Config: `{"containerRuntimeEndpoint": "unix:///srv/cri/cri.sock", "podLogsDir": "/data/logs", "resolvConf": "/etc/pods.resolv",
			"tlsCertFile": "/srv/tls/node.crt", "tlsPrivateKeyFile": "/srv/keys/node.key"}`,
	}, k8s.KubeletSecretsSpec{}, nil)
	require.NoError(t, err)

	paths := hostPaths(l, cri.Info{RootDir: "/data/containerd"})

	assert.Subset(t, paths, []hostPath{
		{"/data/kubelet", sharedMounts},
		{"/var/lib/kubelet", sharedMounts},
		{"/data/logs", createIfMissing},
		{"/opt/flex", createIfMissing},
		{"/proc", readWrite},
		{"/srv/cri", readWrite},
		{"/data/containerd", readWrite},
		{"/opt/providers", readOnly},
		{"/etc/pods.resolv", readOnly},
		{"/srv/tls", readOnly},
		{"/srv/keys", readOnly},
	})

	for _, path := range paths {
		assert.True(t, filepath.IsAbs(path.name) && path.name != "/etc", path.name)
	}
}

func TestLinksAreNeverCreatedInsideAMount(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.Mkdir(root+"/etc", 0o755))

	for _, name := range []string{root + "/etc/hosts", root + "/etc/resolv.conf", outside + "/hosts"} {
		require.NoError(t, os.WriteFile(name, []byte("as it was"), 0o644))
	}

	require.NoError(t, linkHostFiles(root, []specs.Mount{{Destination: "/etc/hosts"}}))

	target, err := os.Readlink(root + "/etc/resolv.conf")
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(target, "/proc/1/root/"), target)

	linked := t.TempDir()
	require.NoError(t, os.Symlink(outside, linked+"/etc"))
	require.NoError(t, linkHostFiles(linked, nil))

	for _, name := range []string{root + "/etc/hosts", outside + "/hosts"} {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, "as it was", string(text))
	}
}
