package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Image is the one image that comes with a host's containerd: busybox, which by default
// sleeps until it is told to stop. It is the pause image too.
const Image = "localhost/busybox:1"

func writeImage(ctx context.Context, busybox, path string) error {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return fmt.Errorf("read busybox: %w", err)
	}
	applets, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("list the applets of %s: %w", busybox, err)
	}
	image, err := buildImage(program, strings.Fields(string(applets)))
	if err != nil {
		return fmt.Errorf("build %s: %w", Image, err)
	}
	tag, err := name.NewTag(Image)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(path, tag, image)
}

func buildImage(program []byte, applets []string) (v1.Image, error) {
	files, err := imageFiles(program, applets)
	if err != nil {
		return nil, err
	}
	return imageOf(files, v1.Config{
		Env: []string{"PATH=/bin"},
		// Pid 1 ignores SIGTERM unless it has a handler, and each pod would take its whole grace period to stop.
		Cmd: []string{"/bin/sh", "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done"},
	})
}

// imageOf makes an image whose one layer is a tar archive.
func imageOf(files []byte, config v1.Config) (v1.Image, error) {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       config,
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func imageFiles(program []byte, applets []string) ([]byte, error) {
	headers := []*tar.Header{
		{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755},
		{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777},
	}
	for _, applet := range without(applets, []string{"busybox"}) {
		headers = append(headers, &tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777})
	}
	headers = append(headers, &tar.Header{Typeflag: tar.TypeReg, Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))})

	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, header := range headers {
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if _, err := archive.Write(program); err != nil {
		return nil, err
	}
	err := archive.Close()
	return files.Bytes(), err
}
