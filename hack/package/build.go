package main

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/platform/unitfile"
)

type release struct {
	version string
	date    time.Time
}

func (r release) check() error {
	if !regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?$`).MatchString(r.version) {
		return fmt.Errorf("%q is no version for a package; set VERSION to one like v1.2.3 or v1.2.3-rc.1", r.version)
	}

	return nil
}

// packageVersion is for dpkg and rpm, which put a version with a tilde before the one without.
func (r release) packageVersion() string { return strings.Replace(r.version[1:], "-", "~", 1) }

// tree holds files by their paths under a prefix, such as bin/keelson.
type tree map[string][]byte

func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

func (t tree) under(dir string) tree {
	moved := tree{}
	for name, content := range t {
		moved[dir+name] = content
	}

	return moved
}

func modeOf(name string) fs.FileMode {
	if filepath.Base(filepath.Dir(name)) == "bin" || slices.Contains([]string{"./postinst", "./prerm", "./postrm"}, name) {
		return 0o755
	}

	return 0o644
}

func readTree(dir string) (tree, error) {
	t, files := tree{}, os.DirFS(dir)

	return t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t[name], err = fs.ReadFile(files, name)
		}

		return err
	})
}

// build is all that one platform gets.
type build struct {
	release

	os, arch string
	files    tree
}

// at returns the files for a prefix, which the unit has to name.
func (b build) at(prefix string) tree {
	files := maps.Clone(b.files)

	if b.os == "linux" {
		files["lib/systemd/system/"+unitfile.Name] = unitfile.For(prefix)
	} else {
		delete(files, "share/man/man8/keelsond.8")
	}

	return files
}

// workshop runs the Go toolchain. Its flags only change the link, so it shares the cache of `make build`.
type workshop struct {
	release

	dir string
}

// compile returns the prefix that it has put the programs under. A second call finds them up to date.
func (w workshop) compile(ctx context.Context, goos, arch string) (string, error) {
	prefix, programs := filepath.Join(w.dir, goos, arch), "./cmd/keelson"
	if goos == "linux" {
		programs = "./cmd/..."
	}

	return prefix, goTool(ctx, goos, arch, "build", "-o", prefix+"/bin/",
		"-ldflags=-s -w -X github.com/keelson-project/keelson/internal/base/version.version="+w.version, programs)
}

func (w workshop) manual(ctx context.Context) (tree, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("the manual is made by running keelsond, which %s cannot; package on Linux", runtime.GOOS)
	}

	prefix, err := w.compile(ctx, runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return nil, err
	}

	share := filepath.Join(w.dir, "share")
	if err := goTool(ctx, runtime.GOOS, runtime.GOARCH, "run", "./hack/manual", prefix+"/bin/keelsond", share); err != nil {
		return nil, err
	}

	files, err := readTree(share)

	return files.under("share/"), err
}

func (w workshop) build(ctx context.Context, platform string, manual tree) (build, error) {
	goos, arch, _ := strings.Cut(platform, "/")

	prefix, err := w.compile(ctx, goos, arch)
	if err != nil {
		return build{}, err
	}

	files, err := readTree(prefix)
	maps.Copy(files, manual)

	return build{w.release, goos, arch, files}, err
}

func goTool(ctx context.Context, goos, arch string, args ...string) error {
	command := exec.CommandContext(ctx, "go", args...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+arch), os.Stderr

	if err := command.Run(); err != nil {
		return fmt.Errorf("go %s for %s/%s: %w", args[0], goos, arch, err)
	}

	return nil
}
