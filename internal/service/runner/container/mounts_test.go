//go:build linux

package container

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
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
		shared  = "/ / rbind,rshared"
		slave   = "/ / rbind,rslave"
		volumes = "/var/lib/kubelet /var/lib/kubelet rbind,rshared"
	)

	for name, c := range map[string]struct {
		rootDir string
		extras  []k8s.Mount
		want    []string
		refused *nestingError
	}{
		"the host's root is the only mount": {rootDir: "/data/kubelet", want: []string{shared}},
		"paths that are mounted in place need nothing more": {
			extras: []k8s.Mount{bind("/srv/a", "/srv/a", "bind", "rshared"), bind("/srv", "/srv/", "bind", "rw"), bind("/var/lib/kubelet/a", "/var/lib/kubelet/a")},
			want:   []string{shared},
		},
		"a root directory in /run is shared by itself": {
			rootDir: "/run/kubelet",
			want:    []string{slave, "/run/kubelet /run/kubelet rbind,rshared", volumes},
		},
		"a read-only mount does not reach the host, and a writable one inside it is kept": {
			extras: []k8s.Mount{bind("/srv/logs", "/srv/logs"), bind("/srv", "/srv", "rbind", "ro"), bind("/opt", "/opt")},
			want:   []string{slave, "/srv /srv rbind,ro,rslave", "/srv/logs /srv/logs rbind,rslave", volumes},
		},
		"the runtime's state comes first": {
			extras: []k8s.Mount{bind("/b", "/a"), bind("/run/containerd", "/run/containerd", "rshared")},
			want:   []string{slave, "/run/containerd /run/containerd rshared,rbind", "/b /a rbind,rslave", volumes},
		},
		"the later of two mounts at one path wins": {
			extras: []k8s.Mount{bind("/b", "/a"), bind("/c", "/a/", "bind", "ro")},
			want:   []string{slave, "/c /a bind,ro,rslave", volumes},
		},
		"a shared extra mount may hold the root directory": {
			extras: []k8s.Mount{bind("/b", "/a"), bind("/var/lib", "/var/lib", "bind", "rshared")},
			want:   []string{slave, "/b /a rbind,rslave", "/var/lib /var/lib rshared,rbind"},
		},
		"a path with the same prefix is not nested": {
			extras: []k8s.Mount{{Source: "/srv", Destination: "/var/lib/kubelet2"}},
			want:   []string{slave, volumes, "/srv /var/lib/kubelet2 rbind,rslave"},
		},
		"other file system types are unchanged": {
			extras: []k8s.Mount{{Type: "tmpfs", Source: "tmpfs", Destination: "/run/scratch", Options: []string{"size=1m"}}},
			want:   []string{slave, "tmpfs /run/scratch size=1m", volumes},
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
			paths := hostRoot([]string{"/var/lib/kubelet", cmp.Or(c.rootDir, "/var/lib/kubelet")}, c.extras)

			mounts, err := arrange(paths, c.extras, "/run/containerd")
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

func TestProvidersComeFromTheImageOnlyIfNothingElseHasThem(t *testing.T) {
	dir := resolve(t.TempDir())
	root := hostPath{name: "/"}.mount()

	l, err := launch.New(k8s.KubeletSpecSpec{
		Args: []string{"--image-credential-provider-bin-dir=" + dir}, Config: "{}", CredentialProviderConfig: `{"providers": [{"name": "ecr"}]}`,
	}, k8s.KubeletSecretsSpec{}, nil)
	require.NoError(t, err)

	assert.Equal(t, []string{l.Spec.Args[0], "--image-credential-provider-bin-dir=" + imagePath + dir}, hostRootArgs(l, []specs.Mount{root}))
	assert.Equal(t, l.Spec.Args, hostRootArgs(l, []specs.Mount{root, extraMount(bind("/opt/providers", dir))}))

	require.NoError(t, os.WriteFile(dir+"/ecr", nil, 0o755))
	assert.Equal(t, l.Spec.Args, hostRootArgs(l, []specs.Mount{root}))
}

func TestResolveFollowsLinksInAPathThatDoesNotExist(t *testing.T) {
	dir, target := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(target, dir+"/link"))

	want, err := filepath.EvalSymlinks(target)
	require.NoError(t, err)
	assert.Equal(t, want+"/a/b", resolve(dir+"/link/a/b/"))
}
