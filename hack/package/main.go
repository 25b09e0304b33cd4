// Command package builds what is released: packages and a tarball for Linux, the CLI for other systems,
// and their checksums. `make package` runs it, in the repository's root.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// format packs a build, and names the result.
type format func(build) (name string, content []byte, err error)

func formatsOf(platform string) ([]format, error) {
	switch platform {
	case "linux/amd64", "linux/arm64":
		return []format{deb, rpm, tarball}, nil
	case "darwin/amd64", "darwin/arm64":
		return []format{tarball}, nil
	case "windows/amd64", "windows/arm64":
		return []format{zipFile}, nil
	default:
		return nil, fmt.Errorf("there is no package for %q; PLATFORMS takes linux, darwin or windows with amd64 or arm64, as in linux/arm64", platform)
	}
}

func main() {
	out := flag.String("o", "dist", "the `directory` to write to")
	version := flag.String("version", "", "such as v1.2.3")
	date := flag.Int64("date", 0, "of all files, in Unix `seconds`")
	flag.Parse()

	if err := run(context.Background(), *out, release{*version, time.Unix(*date, 0).UTC()}, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "package:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out string, r release, platforms []string) error {
	if err := r.check(); err != nil {
		return err
	}

	formats := map[string][]format{}

	for _, platform := range platforms {
		var err error
		if formats[platform], err = formatsOf(platform); err != nil {
			return err
		}
	}

	work, err := os.MkdirTemp("", "keelson-package-")
	if err != nil {
		return err
	}

	defer func() { _ = os.RemoveAll(work) }()

	tools, results := workshop{r, work}, &results{dir: out, sums: map[string][sha256.Size]byte{}}

	manual, err := tools.manual(ctx)
	if err != nil {
		return err
	}

	for _, platform := range platforms {
		b, err := tools.build(ctx, platform, manual)
		if err != nil {
			return err
		}

		var group errgroup.Group
		for _, pack := range formats[platform] {
			group.Go(func() error { return results.add(pack(b)) })
		}

		if err := group.Wait(); err != nil {
			return err
		}
	}

	return results.add("SHA256SUMS", results.list(), nil)
}

// results writes files, and remembers their checksums.
type results struct {
	dir   string
	mutex sync.Mutex
	sums  map[string][sha256.Size]byte
}

func (r *results) add(name string, content []byte, err error) error {
	if err != nil {
		return fmt.Errorf("pack %s: %w", name, err)
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()

	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}

	r.sums[name] = sha256.Sum256(content)
	fmt.Println(filepath.Join(r.dir, name))

	return os.WriteFile(filepath.Join(r.dir, name), content, 0o644)
}

// list is in the form that `sha256sum --check` reads.
func (r *results) list() []byte {
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.sums)) {
		fmt.Fprintf(&list, "%x  %s\n", r.sums[name], name)
	}

	return []byte(list.String())
}
