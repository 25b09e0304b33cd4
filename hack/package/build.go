package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/unitfile"
)

// build holds the files of one platform, by their paths under the installation prefix.
type build struct {
	os, arch string
	files    tree
}

// installedUnder adds the systemd unit for Linux. The unit contains the prefix.
func (b build) installedUnder(prefix string) tree {
	files := maps.Clone(b.files)

	if b.os == "linux" {
		files["lib/systemd/system/"+unitfile.Name] = unitfile.For(prefix)
	} else {
		delete(files, "share/man/man8/keelsond.8")
	}

	return files
}

func (r release) build(ctx context.Context, platform string) (build, error) {
	goos, arch, _ := strings.Cut(platform, "/")

	// The man pages come from running keelsond, so every platform needs this machine's build of it.
	native, err := r.compile(ctx, runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return build{}, err
	}

	prefix, err := r.compile(ctx, goos, arch)
	if err != nil {
		return build{}, err
	}

	programs, _ := filepath.Glob(prefix + "/bin/*") // without any, manual fails
	manual := append([]string{"run", "-trimpath", "./hack/manual", native + "/bin/keelsond", prefix + "/share"}, programs...)

	if err := runGo(ctx, runtime.GOOS, runtime.GOARCH, manual...); err != nil {
		return build{}, err
	}

	files, err := readTree(prefix)

	return build{goos, arch, files}, err
}

// compile puts the programs in PREFIX/bin, and returns that prefix. A second call finds them up to date.
func (r release) compile(ctx context.Context, goos, arch string) (string, error) {
	prefix, programs := filepath.Join(r.workDir, goos, arch), "./cmd/keelson"
	if goos == "linux" {
		programs = "./cmd/..."
	}

	return prefix, runGo(ctx, goos, arch, "build", "-trimpath", "-o", prefix+"/bin/",
		"-ldflags=-s -w -X github.com/keelson-project/keelson/internal/base/version.version="+r.version, programs)
}

func runGo(ctx context.Context, goos, arch string, args ...string) error {
	command := exec.CommandContext(ctx, "go", args...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+arch), os.Stderr

	if err := command.Run(); err != nil {
		return fmt.Errorf("go %s for %s/%s: %w", args[0], goos, arch, err)
	}

	return nil
}
