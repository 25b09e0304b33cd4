package provision

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// containerd2Version is built from its Go module, because Debian 13 packages only containerd 1.7.
const containerd2Version = "2.4.2"

// Guest holds the paths of what a sandbox needs to run its hosts as virtual machines.
type Guest struct {
	QEMU, SSH, Mke2fs string
	// Root is a tar archive of a stock Debian 13 system, which boots with Kernel and Initrd.
	Root, Kernel, Initrd string
	// Containerd lists the programs of containerd 2 that replace Debian's. It is empty for containerd 1.7.
	Containerd []string
}

func (p *provisioner) guest(ctx context.Context, containerd string) (*Guest, error) {
	if containerd != "containerd-1.7" && containerd != "containerd-2" {
		return nil, fmt.Errorf("KEELSON_GUEST is %q: set it to containerd-1.7 or containerd-2", containerd)
	}
	if runtime.GOARCH != "amd64" {
		return nil, fmt.Errorf("guests need an amd64 machine, and this is %s", runtime.GOARCH)
	}
	var g Guest
	err := p.installPackages(ctx, func(need needFunc) {
		g.QEMU = need("qemu-system-x86", p.find("qemu-system-x86_64"))
		g.SSH = need("openssh-client", p.find("ssh"))
		g.Mke2fs = need("e2fsprogs", p.find("mke2fs"))
		need("mmdebstrap", p.find("mmdebstrap"))
	})
	if err != nil {
		return nil, err
	}
	if err := p.debianImage(ctx, &g); err != nil {
		return nil, fmt.Errorf("build the guest's image: %w", err)
	}
	if containerd == "containerd-2" {
		if g.Containerd, err = p.containerd2(ctx); err != nil {
			return nil, fmt.Errorf("build containerd %s: %w", containerd2Version, err)
		}
	}
	return &g, nil
}

// imageRecipe returns mmdebstrap's options.
func imageRecipe() []string {
	return []string{
		"--variant=minbase",
		"--include=linux-image-amd64,zstd,systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,e2fsprogs,apparmor",
		"--include=containerd,containernetworking-plugins,openssh-server,curl,strace",
		// With drivers for all hardware, unpacking the initramfs would be much of an emulated boot.
		`--essential-hook=cd "$1"/etc; mkdir -p initramfs-tools/conf.d; echo MODULES=list > initramfs-tools/conf.d/guest`,
		`--customize-hook=printf '%s\n' virtio_pci virtio_blk ext4 >> "$1/etc/initramfs-tools/modules"; chroot "$1" update-initramfs -u`,
		// These profiles are for desktop programs, and compiling them delays an emulated boot by minutes.
		`--customize-hook=find "$1/etc/apparmor.d" -maxdepth 1 -type f -delete`,
		// The timers would run at random times in a test, and SSH runs on a serial port instead.
		`--customize-hook=rm -r "$1"/etc/systemd/system/timers.target.wants "$1"/etc/systemd/system/multi-user.target.wants/ssh.service`,
		`--customize-hook=cp "$1/vmlinuz" "$1/initrd.img" .`,
	}
}

// debianImage builds the image unless the cache has one from the same recipe.
func (p *provisioner) debianImage(ctx context.Context, g *Guest) error {
	dir := filepath.Join(p.cache, fmt.Sprintf("debian-13-%.4x", sha256.Sum256([]byte(strings.Join(imageRecipe(), "\n")))))
	names := []string{"root.tar", "vmlinuz", "initrd.img"}
	files := under(dir, names...)
	g.Root, g.Kernel, g.Initrd = files[0], files[1], files[2]

	return p.installMissing(ctx, missingFrom(files), func(_ []string, scratch string) error {
		p.logf("Building a Debian 13 image into %s", dir)
		cmd := p.packageCommand(ctx, "mmdebstrap", slices.Concat(imageRecipe(), []string{"trixie", names[0]}, p.debianMirror(ctx))...)
		cmd.Dir = scratch
		if err := run(cmd); err != nil {
			return fmt.Errorf("%w\nIf apt lacks a key, install the current debian-archive-keyring", err)
		}
		var errs []error
		for i, name := range names {
			errs = append(errs, publish(filepath.Join(scratch, name), files[i]))
		}
		return errors.Join(errs...)
	})
}

// debianMirror returns the mirror that the machine's apt uses. Without one, mmdebstrap uses its default.
func (p *provisioner) debianMirror(ctx context.Context) []string {
	out, _ := p.packageCommand(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").Output()
	mirrors := strings.Fields(string(out))
	return mirrors[:min(1, len(mirrors))]
}

func (p *provisioner) containerd2(ctx context.Context) ([]string, error) {
	names, dir := []string{"containerd", "containerd-shim-runc-v2", "ctr"}, filepath.Join(p.cache, "containerd-"+containerd2Version)
	programs := under(dir, names...)

	return programs, p.installMissing(ctx, missingFrom(programs), func(_ []string, scratch string) error {
		return p.goInstall(ctx, containerd2Version, scratch, dir, under("github.com/containerd/containerd/v2/cmd", names...)...)
	})
}

func missingFrom(files []string) func() []string {
	return func() []string {
		return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
			_, err := os.Stat(file)
			return err == nil
		})
	}
}
