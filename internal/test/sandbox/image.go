package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"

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
	entries := []*tar.Header{dirEntry("bin/", 0o755), dirEntry("tmp/", 0o1777)}
	for _, applet := range without(strings.Fields(string(applets)), []string{"busybox"}) {
		entries = append(entries, linkEntry("bin/"+applet, "busybox"))
	}
	image, err := buildImage(entries, map[string]string{"/bin/busybox": busybox}, v1.Config{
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
	files := map[string]string{entrypoint: kubelet, "/bin/mount": "/bin/mount", "/bin/umount": "/bin/umount"}
	// ldd fails for a static program, and still lists the libraries of the others.
	libraries, _ := exec.CommandContext(ctx, "ldd", slices.Collect(maps.Values(files))...).Output()
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(libraries), -1) {
		files[match[1]] = match[1]
	}
	entries := []*tar.Header{dirEntry("etc/", 0o755), dirEntry("run/", 0o755), dirEntry("tmp/", 0o1777), linkEntry("var/run", "/run")}
	return buildImage(entries, files, v1.Config{Env: []string{"PATH=" + hostPath}, Entrypoint: []string{entrypoint}})
}

func dirEntry(name string, mode int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}
}

func linkEntry(name, target string) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}
}

// buildImage makes an image with one layer. entries are its directories and
// links, and files maps its paths to the machine's files.
func buildImage(entries []*tar.Header, files map[string]string, config v1.Config) (v1.Image, error) {
	archive, err := layerArchive(entries, files)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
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

func layerArchive(entries []*tar.Header, files map[string]string) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, header := range entries {
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		data, err := os.ReadFile(files[path])
		if err != nil {
			return nil, err
		}
		if err := writer.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: path[1:], Mode: 0o755, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
