package provision

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

const (
	kubelet           = "kubelet"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kubectl           = "kubectl"
	kubeadm           = "kubeadm"
	talosctl          = "talosctl"
	grpcurl           = "grpcurl"
)

// programs returns the path of each named program. It prefers one on PATH whose
// version is accepted, and otherwise installs the given version in the cache.
func (p *provisioner) programs(ctx context.Context, version string, accept func(string) bool, names ...string) (map[string]string, error) {
	dir := filepath.Join(p.cache, "kubernetes", version)
	paths := map[string]string{}
	for _, name := range names {
		paths[name] = p.find(name)
		if paths[name] == "" || !accept(versionOf(ctx, paths[name])) {
			paths[name] = filepath.Join(dir, name)
		}
	}
	missing := func() []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isProgram(paths[name]) })
	}
	err := p.installMissing(ctx, missing, func(names []string, scratch string) error { return p.fetch(ctx, version, names, scratch, dir) })
	if err != nil {
		return nil, fmt.Errorf("install %s %s: %w", strings.Join(names, ", "), version, err)
	}
	return paths, nil
}

// versionOf returns a program's version, such as "1.34.3", or "" if it prints none.
func versionOf(ctx context.Context, program string) string {
	args := []string{"--version"}
	if name := filepath.Base(program); name == kubectl || name == talosctl {
		args = []string{"version", "--client"}
	} else if name == kubeadm {
		args = []string{"version", "--output=short"}
	}
	out, err := exec.CommandContext(ctx, program, args...).Output()
	match := regexp.MustCompile(`\bv(\d+\.\d+\.\d+)`).FindSubmatch(out)
	if err != nil || match == nil {
		return ""
	}
	return string(match[1])
}

func (p *provisioner) fetch(ctx context.Context, version string, names []string, scratch, dir string) error {
	if conda := cmp.Or(p.find("micromamba"), p.find("conda")); conda != "" {
		p.logf("Installing %s %s from conda-forge into %s", strings.Join(names, ", "), version, dir)
		return fetchConda(ctx, conda, version, names, scratch, dir)
	}
	for _, name := range names {
		if name == grpcurl { // it is never requested together with another program
			return p.goInstall(ctx, version, scratch, dir, "github.com/fullstorydev/grpcurl/cmd/grpcurl")
		}
		if err := p.fetchRelease(ctx, version, name, dir); err != nil {
			return err
		}
	}
	return nil
}

// goInstall builds programs from their Go packages into dir. It takes minutes, so it is for
// programs that are not packaged.
func (p *provisioner) goInstall(ctx context.Context, version, scratch, dir string, packages ...string) error {
	for _, pkg := range packages {
		name := path.Base(pkg)
		p.logf("Building %s %s into %s", name, version, dir)
		cmd := exec.CommandContext(ctx, "go", "install", pkg+"@v"+version)
		cmd.Env = append(os.Environ(), "GOBIN="+scratch, "CGO_ENABLED=0")
		if err := run(cmd); err != nil {
			return err
		}
		if err := publish(filepath.Join(scratch, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// fetchConda keeps the programs and discards the conda environment: they do not
// depend on it, and a host sees only the files that it is given.
func fetchConda(ctx context.Context, conda, version string, names []string, scratch, dir string) error {
	prefix := filepath.Join(scratch, "env")
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge"}
	for _, name := range names {
		if spec := condaPackage(name) + "==" + version; !slices.Contains(args, spec) {
			args = append(args, spec)
		}
	}
	cmd := exec.CommandContext(ctx, conda, args...)
	cmd.Env = append(os.Environ(), "CONDA_PKGS_DIRS="+filepath.Join(scratch, "packages"), "CONDA_REGISTER_ENVS=false")
	if err := run(cmd); err != nil {
		return err
	}
	for _, name := range names {
		if err := publish(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("take %s from %s: %w", name, condaPackage(name), err)
		}
	}
	return nil
}

func condaPackage(name string) string {
	switch name {
	case kubelet, kubeadm:
		return "kubernetes-node"
	case talosctl, grpcurl:
		return name
	case kubectl:
		return "kubernetes-client"
	default:
		return "kubernetes-server"
	}
}

// fetchRelease downloads a program from its project's official release into dir.
func (p *provisioner) fetchRelease(ctx context.Context, version, name, dir string) error {
	url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", p.releaseURL, version, runtime.GOARCH, name)
	sumURL := url + ".sha256"
	if name == talosctl {
		url = fmt.Sprintf("%s/v%s/talosctl-linux-%s", p.talosURL, version, runtime.GOARCH)
		sumURL = fmt.Sprintf("%s/v%s/sha256sum.txt", p.talosURL, version)
	}
	p.logf("Downloading %s %s from %s into %s", name, version, url, dir)

	sums, err := download(ctx, sumURL)
	if err != nil {
		return err
	}
	program, err := download(ctx, url)
	if err != nil {
		return err
	}
	// A line holds only a checksum, or a checksum and a file name as sha256sum prints them.
	var want string
	for line := range strings.Lines(string(sums)) {
		if words := strings.Fields(line); len(words) == 1 || len(words) == 2 && path.Base(words[1]) == path.Base(url) {
			want = words[0]
		}
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(program)); !strings.EqualFold(got, want) {
		return fmt.Errorf("verify %s: its SHA-256 is %s, but the release says %.64q", url, got, want)
	}
	return fsutil.Copy(filepath.Join(dir, name), bytes.NewReader(program), 0o755)
}

func download(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", url, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("download %s: %s", url, resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", url, err)
	}
	return body, nil
}
