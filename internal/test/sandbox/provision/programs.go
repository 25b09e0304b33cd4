package provision

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	kubelet           = "kubelet"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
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
	if len(missing()) == 0 {
		return paths, nil
	}
	// Check again under the lock: its previous holder may have fetched them.
	err := p.exclusively(ctx, func(scratch string) error { return p.fetch(ctx, version, missing(), scratch, dir) })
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
	if len(names) == 0 {
		return nil
	}
	if conda := cmp.Or(p.find("micromamba"), p.find("conda")); conda != "" {
		p.logf("Installing %s %s from conda-forge into %s", strings.Join(names, ", "), version, dir)
		return fetchConda(ctx, conda, version, names, scratch, dir)
	}
	for _, name := range names {
		fetch := p.fetchRelease
		if name == grpcurl {
			fetch = p.buildGrpcurl
		}
		if err := fetch(ctx, version, name, scratch, dir); err != nil {
			return err
		}
	}
	return nil
}

// buildGrpcurl takes minutes, so it is used only where there is no conda.
func (p *provisioner) buildGrpcurl(ctx context.Context, version, name, scratch, dir string) error {
	p.logf("Building grpcurl %s into %s", version, dir)
	cmd := exec.CommandContext(ctx, "go", "install", "github.com/fullstorydev/grpcurl/cmd/grpcurl@v"+version)
	cmd.Env = append(os.Environ(), "GOBIN="+scratch, "CGO_ENABLED=0")
	if err := run(cmd); err != nil {
		return err
	}
	return publish(filepath.Join(scratch, name), filepath.Join(dir, name))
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
