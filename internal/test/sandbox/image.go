package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Image is the only image that a new host has: busybox, which by default sleeps
// until it gets SIGTERM. It is also the pause image.
const Image = "localhost/busybox:1"

// writeImage writes Image as an archive that containerd can import.
func writeImage(ctx context.Context, busybox, path string) error {
	applets, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("list the applets of %s: %w", busybox, err)
	}
	layout := fstest.MapFS{"bin": directory(0o755), "tmp": directory(fs.ModeSticky | 0o777)}
	for _, applet := range without(strings.Fields(string(applets)), []string{"busybox"}) {
		layout["bin/"+applet] = linkTo("busybox")
	}
	image, err := buildImage(layout, map[string]string{"/bin/busybox": busybox}, v1.Config{
		Env: []string{"PATH=/bin"},
		// PID 1 ignores SIGTERM unless it has a handler, so each pod would take its whole grace period to stop.
		Cmd: []string{"/bin/sh", "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done"},
	})
	if err != nil {
		return fmt.Errorf("build %s: %w", Image, err)
	}
	return tarball.WriteToFile(path, name.MustParseReference(Image), image)
}

// KubeletImage builds an image in memory from a kubelet binary, the machine's
// mount and umount, and the libraries of all three. Its entrypoint and its
// /var/run match those of ghcr.io/siderolabs/kubelet.
func KubeletImage(ctx context.Context, kubelet string) (v1.Image, error) {
	const entrypoint = "/usr/local/bin/kubelet"
	return programsImage(ctx, map[string]string{entrypoint: kubelet, "/bin/mount": "/bin/mount", "/bin/umount": "/bin/umount"}, entrypoint)
}

// ProgramImage builds an image in memory that has one program of the machine on its PATH,
// as the images of etcd and of the Kubernetes control plane do.
func ProgramImage(ctx context.Context, program string) (v1.Image, error) {
	entrypoint := "/usr/local/bin/" + filepath.Base(program)
	// true brings in the dynamic loader, which ldd does not list for a program that needs no library.
	return programsImage(ctx, map[string]string{entrypoint: program, "/bin/true": "/bin/true"}, entrypoint)
}

// programsImage adds the libraries of the programs in files, which maps the image's paths to the machine's.
func programsImage(ctx context.Context, files map[string]string, entrypoint string) (v1.Image, error) {
	// ldd fails for a static program, and still lists the libraries of the others.
	libraries, _ := exec.CommandContext(ctx, "ldd", slices.Collect(maps.Values(files))...).Output()
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(libraries), -1) {
		files[match[1]] = match[1]
	}
	layout := fstest.MapFS{"etc": directory(0o755), "run": directory(0o755), "tmp": directory(fs.ModeSticky | 0o777), "var/run": linkTo("/run")}
	return buildImage(layout, files, v1.Config{Env: []string{"PATH=" + hostPath}, Entrypoint: []string{entrypoint}})
}

func directory(mode fs.FileMode) *fstest.MapFile { return &fstest.MapFile{Mode: fs.ModeDir | mode} }

func linkTo(target string) *fstest.MapFile {
	return &fstest.MapFile{Mode: fs.ModeSymlink | 0o777, Data: []byte(target)}
}

// buildImage makes an image with one layer. layout has its directories and
// links, and files maps its other paths to the machine's files.
func buildImage(layout fstest.MapFS, files map[string]string, config v1.Config) (v1.Image, error) {
	for path, source := range files {
		data, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		layout[filepath.Clean(path)[1:]] = &fstest.MapFile{Mode: 0o755, Data: data}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(layout), writer.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
