package provision

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

const busyboxPackage = "busybox-static"

// distribution returns the programs that come from the distribution's packages.
func (p *provisioner) distribution(ctx context.Context) (Binaries, error) {
	var bins Binaries
	if err := p.installPackages(ctx, func(need needFunc) { bins = p.findInstalled(need) }); err != nil {
		return Binaries{}, err
	}
	return bins, nil
}

// needFunc returns the path of a program. If that is empty, it notes that the program's package is missing.
type needFunc func(pkg, path string) string

// installPackages installs the packages that find needs. Its last call of find sees them installed.
func (p *provisioner) installPackages(ctx context.Context, find func(needFunc)) error {
	missingPackages := func() (missing []string) {
		find(func(pkg, path string) string {
			if path == "" && !slices.Contains(missing, pkg) {
				missing = append(missing, pkg)
			}
			return path
		})
		return missing
	}
	err := p.installMissing(ctx, missingPackages, func(packages []string, scratch string) error { return p.apt(ctx, packages, scratch) })
	if missing := missingPackages(); err == nil && len(missing) > 0 {
		return fmt.Errorf("programs of %s are still missing: reinstall these packages", strings.Join(missing, ", "))
	}
	return err
}

func (p *provisioner) findInstalled(need needFunc) (bins Binaries) {
	bins.Containerd = need("containerd", p.find("containerd"))
	bins.Shim = need("containerd", p.find("containerd-shim-runc-v2"))
	bins.Ctr = need("containerd", p.find("ctr"))
	bins.Runc = need("runc", p.find("runc"))
	bins.CNIDir = need("containernetworking-plugins", p.findCNI())
	bins.Etcd = need("etcd-server", p.find("etcd"))
	bins.Busybox = need(busyboxPackage, p.findBusybox())
	bins.Systemd = need("systemd", findIn(under(p.root, "usr/lib/systemd", "lib/systemd"), "systemd"))
	bins.IP = need("iproute2", p.find("ip"))
	need("iptables", p.find("iptables"))
	need("mount", p.find("mount"))
	need("util-linux", p.find("setpriv"))
	return bins
}

// under joins each of dirs to root.
func under(root string, dirs ...string) []string {
	return xslices.Map(dirs, func(dir string) string { return filepath.Join(root, dir) })
}

func (p *provisioner) findCNI() string {
	for _, dir := range under(p.root, "usr/lib/cni", "usr/libexec/cni", "opt/cni/bin") {
		lacks := func(plugin string) bool { return !isProgram(filepath.Join(dir, plugin)) }
		if !slices.ContainsFunc([]string{"bridge", "host-local", "loopback"}, lacks) {
			return dir
		}
	}
	return ""
}

func (p *provisioner) findBusybox() string {
	for _, path := range []string{p.find("busybox"), filepath.Join(p.cache, "busybox")} {
		if isStatic(path) {
			return path
		}
	}
	return ""
}

func isStatic(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return !slices.ContainsFunc(file.Progs, func(prog *elf.Prog) bool { return prog.Type == elf.PT_INTERP })
}

func (p *provisioner) apt(ctx context.Context, packages []string, scratch string) error {
	list := strings.Join(packages, " ")
	if p.find("apt-get") == "" {
		return fmt.Errorf("packages are missing, and only Debian and Ubuntu are set up automatically: install your distribution's equivalents of: %s", list)
	}
	if !p.privileged {
		return fmt.Errorf("installing packages needs root: run this as root, or run: sudo apt-get install %s", list)
	}
	p.logf("Installing with apt-get: %s", list)
	p.updateLists(ctx)
	if slices.Contains(packages, busyboxPackage) {
		// Installing it would remove the dynamically linked busybox, which the initramfs may be built from.
		if err := p.unpack(ctx, scratch, busyboxPackage, "busybox"); err != nil {
			return fmt.Errorf("unpack %s: %w", busyboxPackage, err)
		}
	}
	return p.install(ctx, slices.DeleteFunc(packages, func(pkg string) bool { return pkg == busyboxPackage }))
}

// updateLists only logs a failure: it needs root and every third-party source, and the existing lists may do.
func (p *provisioner) updateLists(ctx context.Context) {
	if err := run(p.packageCommand(ctx, "apt-get", "update")); err != nil {
		p.logf("Continuing with the existing package lists: %v", err)
	}
}

func (p *provisioner) install(ctx context.Context, packages []string) error {
	if len(packages) == 0 {
		return nil
	}
	// With --no-remove, apt stops rather than replace Docker's containerd.io.
	args := []string{"install", "--yes", "--no-install-recommends", "--no-remove", "--no-upgrade", "-o", "DPkg::Lock::Timeout=120"}
	if err := run(p.packageCommand(ctx, "apt-get", append(args, packages...)...)); err != nil {
		return err
	}
	units := map[string]string{"containerd": "containerd.service", "etcd-server": "etcd.service"}
	for _, pkg := range packages {
		if unit, ok := units[pkg]; ok {
			if err := run(p.packageCommand(ctx, "systemctl", "disable", unit)); err != nil {
				return err
			}
		}
	}
	return nil
}

// unpack extracts a program from a package into the cache, without installing it.
func (p *provisioner) unpack(ctx context.Context, scratch, pkg, name string) error {
	download := p.packageCommand(ctx, "apt-get", "download", pkg)
	download.Dir = scratch
	if err := run(download); err != nil {
		return err
	}
	debs, _ := filepath.Glob(filepath.Join(scratch, "*.deb")) // without any, the program is not found below
	for _, deb := range debs {
		if err := run(p.packageCommand(ctx, "dpkg-deb", "--extract", deb, scratch)); err != nil {
			return err
		}
	}
	program := findIn(under(scratch, "usr/bin", "bin"), name)
	if program == "" {
		return fmt.Errorf("find %s in it: %w", name, os.ErrNotExist)
	}
	return publish(program, filepath.Join(p.cache, name))
}

// packageCommand runs a package tool without prompts and without starting services.
// Unlike a policy-rc.d file, these variables cannot be left behind by a crash.
func (p *provisioner) packageCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(p.find(name), name), args...)
	cmd.Env = append(os.Environ(), "PATH="+strings.Join(p.path, string(os.PathListSeparator)),
		"DEBIAN_FRONTEND=noninteractive", "SYSTEMD_OFFLINE=1", "RUNLEVEL=1", "NEEDRESTART_SUSPEND=1")
	return cmd
}
