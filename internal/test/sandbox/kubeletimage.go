package sandbox

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// KubeletImage builds an image of a kubelet binary, with the machine's mount
// and umount and the libraries of all three. Its entrypoint and its /var/run
// are those of ghcr.io/siderolabs/kubelet. It is held in memory.
func KubeletImage(ctx context.Context, kubelet string) (v1.Image, error) {
	const entrypoint = "/usr/local/bin/kubelet"
	sources := map[string]string{entrypoint: kubelet, "/bin/mount": "/bin/mount", "/bin/umount": "/bin/umount"}
	for _, program := range slices.Collect(maps.Values(sources)) {
		for _, library := range libraries(ctx, program) {
			sources[library] = library
		}
	}
	files, err := archiveOf(sources)
	if err != nil {
		return nil, fmt.Errorf("build an image of %s: %w", kubelet, err)
	}
	return imageOf(files, v1.Config{Env: []string{"PATH=" + hostPath}, Entrypoint: []string{entrypoint}})
}

// libraries ignores ldd's failure, which is its answer for a static program.
func libraries(ctx context.Context, program string) []string {
	out, _ := exec.CommandContext(ctx, "ldd", program).Output()
	var paths []string
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(out), -1) {
		paths = append(paths, match[1])
	}
	return paths
}

// archiveOf takes the machine's files by the paths they are to have.
func archiveOf(sources map[string]string) ([]byte, error) {
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, header := range []*tar.Header{
		{Typeflag: tar.TypeDir, Name: "etc/", Mode: 0o755},
		{Typeflag: tar.TypeDir, Name: "run/", Mode: 0o755},
		{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777},
		{Typeflag: tar.TypeSymlink, Name: "var/run", Linkname: "/run", Mode: 0o777},
	} {
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		data, err := os.ReadFile(sources[path])
		if err != nil {
			return nil, err
		}
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: path[1:], Mode: 0o755, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return files.Bytes(), err
}

// ImportImage puts an image into a namespace of the host's containerd, under a
// full name with a tag, as an operator with no registry would.
func (h *Host) ImportImage(ctx context.Context, namespace, ref string, image v1.Image) error {
	tag, err := name.NewTag(ref)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(h.Path("/var/tmp"), "image-")
	if err != nil {
		return err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	if err := tarball.Write(tag, image, file); err != nil {
		return fmt.Errorf("write %s: %w", ref, err)
	}
	_, err = h.Run(ctx, "ctr", "--namespace", namespace, "images", "import", "/var/tmp/"+filepath.Base(file.Name()))
	return err
}
