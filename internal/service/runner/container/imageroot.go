//go:build linux

package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/mounthelper"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

// A kubelet that cannot work in the host's root falls back to its image's. It keeps the image's
// programs and libraries, and takes the other top-level directories from the host.

// reasonVariable has the reason for the fallback in the kubelet's environment, where a restarted agent can find it.
const reasonVariable = "KEELSON_IMAGE_ROOT="

// The reasons for the fallback, each with its remedy.
const (
	needsImage   = "its program does not run with the host's libraries; use an image whose entrypoint is an official kubelet binary"
	needsRun     = "/run is not a mount point; mount a tmpfs there at boot"
	needsHelperf = "pods have %s volumes, and only the image has %s; install it on the host (package %s), then run `keelson service restart`"
)

// fallback has no reason if the kubelet runs in the host's root.
type fallback struct {
	reason string
	// keepOpt is set if the image has files in /opt, which its entrypoint may be or need.
	keepOpt bool
}

func (b *Backend) chooseFallback(ctx context.Context, c *client, l *launch.Launch) (chosen fallback, err error) {
	var known bool

	if chosen.reason, known = b.probed.Load(l.Spec.PinnedImage); !known {
		if chosen.reason, err = c.probeHostRoot(ctx, l.Spec); err != nil {
			return chosen, err
		}

		b.probed.Store(l.Spec.PinnedImage, chosen.reason)
	}

	needed, _ := mounthelper.Needed(l.RootDir()) // no kubelet has run yet, or it reports this itself
	missing := slices.DeleteFunc(needed, func(h mounthelper.Helper) bool { return h.IsIn("/") })

	if chosen.reason == "" && len(missing) == 0 {
		return chosen, nil
	}

	err = c.inImage(ctx, l.Spec.PinnedImage, func() {
		entries, _ := os.ReadDir("/opt")
		chosen.keepOpt = len(entries) > 0

		for _, h := range missing {
			if h.IsIn("/") {
				chosen.reason = cmp.Or(chosen.reason, fmt.Sprintf(needsHelperf, h.Volume, h.Program, h.Package))
			}
		}
	})
	if err != nil {
		return chosen, fmt.Errorf("look at the files of %s: %w", l.Spec.Image, err)
	}

	return chosen, nil
}

// probeHostRoot returns the reason why an image's program does not run in the host's root, or "" if it does.
// It may need more of its image, such as a newer libc or a wrapper script's files.
func (c *client) probeHostRoot(ctx context.Context, spec k8s.KubeletSpecSpec) (string, error) {
	var runErr error

	version, _ := vet.VersionWith(ctx, func(ctx context.Context, args []string, dir string, output io.Writer) (code int, _ error) {
		code, runErr = c.validator(spec.PinnedImage, []specs.Mount{hostPath{name: "/"}.mount()})(ctx, args, dir, output)

		return code, runErr
	})

	switch {
	case errors.Is(runErr, errRunNotMounted):
		return needsRun, nil
	case runErr != nil:
		return "", fmt.Errorf("run the kubelet of %s with --version: %w", spec.Image, runErr)
	case version == "" || version != spec.Version:
		return needsImage, nil
	default:
		return "", nil
	}
}

// inImage calls look with an image as its root directory. Nothing in the image is run.
func (c *client) inImage(ctx context.Context, image string, look func()) error {
	id := newValidationID()

	defer func() { _, _ = c.remove(ctx, id) }() // if this fails, Prune removes it

	task, err := c.create(ctx, containerConfig{id: id, image: image, spec: confined(""), output: cio.NullIO})
	if err != nil {
		return err
	}

	return inMountNamespace(task.Pid(), func() error { look(); return nil })
}

// fallbackWarning is for a kubelet that runs in its image's root.
func fallbackWarning(pid int) string {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	_, rest, _ := strings.Cut(string(environment), reasonVariable)
	reason, _, _ := strings.Cut(rest, "\x00")

	return "the kubelet sees its image's /usr and no new top-level directories, so pods with volumes there may not start: " + cmp.Or(reason, needsImage)
}

// mounts creates the missing directories, and returns the kubelet's mounts.
func (f fallback) mounts(l *launch.Launch, runtime cri.Info) ([]specs.Mount, error) {
	entries, err := os.ReadDir("/")
	if err := errors.Join(err, createSources(l)); err != nil {
		return nil, err
	}

	paths := xslices.Map(volumeDirs(l), func(dir string) hostPath { return hostPath{dir, true} })

	for _, entry := range entries {
		name := "/" + entry.Name()
		if info, err := os.Stat(name); err == nil && info.IsDir() && !f.ofImage(name) {
			paths = append(paths, hostPath{name: name})
		}
	}

	for _, dir := range xslices.Filter(outputDirs(l), f.ofImage) {
		_ = os.MkdirAll(dir, 0o755) // on a read-only /usr, a kubelet on the host could not create it either
	}

	for _, name := range usedPaths(l, runtime) {
		if _, err := os.Stat(name); err == nil && f.ofImage(name) {
			paths = append(paths, hostPath{name: filepath.Clean(name)})
		}
	}

	mounts, err := arrange(paths, l.Spec.ExtraMounts, runtime.StateDir)
	if err != nil {
		return nil, reconcile.Invalid(err)
	}

	return mounts, nil
}

// ofImage reports whether a path is in a top-level directory that comes from the image.
func (f fallback) ofImage(name string) bool {
	name = filepath.Clean(name)

	return within(name, "/bin") || within(name, "/sbin") || within(name, "/usr") || strings.HasPrefix(name, "/lib") || f.keepOpt && within(name, "/opt")
}

// outputDirs lists directories that the kubelet creates itself, which it cannot do in a read-only image.
func outputDirs(l *launch.Launch) []string {
	return []string{l.Settings.VolumePluginDir, l.Settings.PodLogsDir, l.Flag("log-dir")}
}

// usedPaths lists the host's paths that the kubelet needs wherever they are. Some may be empty.
func usedPaths(l *launch.Launch, runtime cri.Info) []string {
	// The first two are common hostPath volumes, whose type the kubelet checks.
	paths := slices.Concat([]string{"/opt/cni", "/lib/modules", runtime.RootDir, runtime.StateDir, l.Flag("config-dir")}, outputDirs(l), providers(l))

	files := []string{
		l.Settings.TLSCertFile, l.Settings.TLSPrivateKeyFile, l.Flag("image-credential-provider-config"), l.Flag("lock-file"), l.Flag("log-file"),
		strings.TrimPrefix(l.RuntimeEndpoint(), "unix://"), strings.TrimPrefix(l.Settings.ImageServiceEndpoint, "unix://"),
	}
	if l.Settings.ResolverConfig != nil {
		files = append(files, *l.Settings.ResolverConfig)
	}

	for _, file := range xslices.Filter(files, filepath.IsAbs) {
		for _, name := range []string{file, resolve(file)} {
			// Its directory shows a replaced file too, but a top-level one would hide too much of the image.
			if dir := filepath.Dir(name); strings.Count(dir, "/") > 1 {
				name = dir
			}

			paths = append(paths, name)
		}
	}

	return paths
}
