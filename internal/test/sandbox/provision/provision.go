// Package provision finds the programs that a sandbox runs, and installs those
// that are missing.
package provision

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// KubernetesVersion is the release that Ensure installs.
const KubernetesVersion = "1.34.3"

// Binaries holds the absolute paths of the programs that a sandbox runs.
type Binaries struct {
	Kubelet           string
	APIServer         string
	ControllerManager string
	Kubectl           string
	Etcd              string

	Containerd string
	Shim       string // containerd-shim-runc-v2
	Ctr        string
	Runc       string
	CNIDir     string // the directory of the CNI plugins
	Busybox    string // statically linked
	Systemd    string
	IP         string
}

// Ensure returns everything a sandbox needs. It installs what is missing and
// says so on log; only distribution packages need root. Several processes may
// call it at once.
func Ensure(ctx context.Context, log io.Writer) (Binaries, error) {
	p, err := newProvisioner(log)
	if err != nil {
		return Binaries{}, err
	}
	return p.ensure(ctx)
}

// Kubelet returns a kubelet of exactly the given version, such as "1.31.4",
// fetching it if need be. It needs no root.
func Kubelet(ctx context.Context, log io.Writer, version string) (string, error) {
	p, err := newProvisioner(log)
	if err != nil {
		return "", err
	}
	return p.kubelet(ctx, version)
}

// Talosctl returns the peer whose config format Keelson reads, fetching it if need be. It needs no root.
func Talosctl(ctx context.Context, log io.Writer) (string, error) {
	p, err := newProvisioner(log)
	if err != nil {
		return "", err
	}
	return p.talosctl(ctx)
}

func (p *provisioner) talosctl(ctx context.Context) (string, error) {
	const version = "1.12.6"
	paths, err := p.kubernetes(ctx, version, func(found string) bool { return found == version }, talosctl)
	return paths[talosctl], err
}

// provisioner holds all that ties provisioning to the machine, so that tests
// can supply a machine of their own.
type provisioner struct {
	log        io.Writer
	cache      string
	path       []string // where to look for programs
	root       string   // prefix of the distribution's fixed paths
	privileged bool
	releaseURL string
	talosURL   string
	client     *http.Client
}

func newProvisioner(log io.Writer) (*provisioner, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("the sandbox's programs run on Linux only, and this is %s", runtime.GOOS)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, fmt.Errorf("find the cache directory: %w", err)
	}
	return &provisioner{
		log:   log,
		cache: filepath.Join(cache, "keelson"),
		// Debian leaves sbin out of a user's PATH, which `su` then keeps.
		path:       append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/sbin", "/usr/sbin", "/sbin"),
		root:       "/",
		privileged: os.Geteuid() == 0,
		releaseURL: "https://dl.k8s.io/release",
		talosURL:   "https://github.com/siderolabs/talos/releases/download",
		client:     http.DefaultClient,
	}, nil
}

func (p *provisioner) ensure(ctx context.Context) (Binaries, error) {
	bins, err := p.distribution(ctx)
	if err != nil {
		return Binaries{}, err
	}
	minor := KubernetesVersion[:strings.LastIndex(KubernetesVersion, ".")+1]
	paths, err := p.kubernetes(ctx, KubernetesVersion,
		func(found string) bool { return strings.HasPrefix(found, minor) },
		kubelet, apiServer, controllerManager, kubectl)
	if err != nil {
		return Binaries{}, err
	}
	bins.Kubelet, bins.Kubectl = paths[kubelet], paths[kubectl]
	bins.APIServer, bins.ControllerManager = paths[apiServer], paths[controllerManager]
	return bins, nil
}

func (p *provisioner) kubelet(ctx context.Context, version string) (string, error) {
	version = strings.TrimPrefix(version, "v")
	if !regexp.MustCompile(`^\d+\.\d+\.\d+$`).MatchString(version) {
		return "", fmt.Errorf("kubelet version %q is not of the form %s", version, KubernetesVersion)
	}
	paths, err := p.kubernetes(ctx, version, func(found string) bool { return found == version }, kubelet)
	return paths[kubelet], err
}

// find returns the first program of that name on the path, or "".
func (p *provisioner) find(name string) string {
	return findIn(p.path, name)
}

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && isProgram(path) {
			return path
		}
	}
	return ""
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (p *provisioner) sayf(format string, args ...any) {
	_, _ = fmt.Fprintf(p.log, format+"\n", args...)
}

// run keeps an installer's chatter out of the log unless it fails.
func run(cmd *exec.Cmd) error {
	out, err := cmd.CombinedOutput()
	if err != nil {
		const keep = 4096
		out = bytes.TrimSpace(out[max(0, len(out)-keep):])
		return fmt.Errorf("run %s: %w\n%s", strings.Join(cmd.Args, " "), err, out)
	}
	return nil
}
