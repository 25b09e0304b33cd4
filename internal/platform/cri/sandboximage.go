package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// SandboxImage is what a runtime shows of the image that its sandboxes run.
type SandboxImage struct {
	// Name is empty if it is not known.
	Name    string
	Present bool
	// AnyPinned is set if the image was not found, but may be there: containerd 2 pins it, and an operator may pin others.
	AnyPinned bool
}

// FindSandboxImage changes nothing. containerd 2 does not report its pinned_images, so there the name is that of the newest sandbox's image.
func FindSandboxImage(ctx context.Context, endpoint string, runtime Info) (SandboxImage, error) {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	conn, err := Dial(endpoint)
	if err != nil {
		return SandboxImage{}, err
	}
	defer func() { _ = conn.Close() }()

	images, found := runtimeapi.NewImageServiceClient(conn), SandboxImage{Name: runtime.SandboxImage}
	if found.Name == "" {
		found.Name = imageOfNewest(ctx, runtimeapi.NewRuntimeServiceClient(conn))
	}

	if found.Name != "" {
		response, err := images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: found.Name}})
		if err != nil {
			return SandboxImage{}, noAnswer(ctx, endpoint, err)
		} else if found.Present = response.GetImage() != nil; found.Present || runtime.SandboxImage != "" {
			return found, nil
		}
	}

	listed, err := images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	if err != nil {
		return SandboxImage{}, noAnswer(ctx, endpoint, err)
	}

	found.AnyPinned = slices.ContainsFunc(listed.GetImages(), (*runtimeapi.Image).GetPinned)

	return found, nil
}

func imageOfNewest(ctx context.Context, client runtimeapi.RuntimeServiceClient) string {
	listed, _ := client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if len(listed.GetItems()) == 0 {
		return ""
	}

	newest := slices.MaxFunc(listed.GetItems(), func(a, b *runtimeapi.PodSandbox) int { return cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt()) })

	return imageOf(ctx, client, newest.GetId())
}

// imageOf reads a sandbox's verbose status. It returns "" if that names no image.
func imageOf(ctx context.Context, client runtimeapi.RuntimeServiceClient, id string) string {
	var info struct{ Image string }

	response, _ := client.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id, Verbose: true})
	_ = json.Unmarshal([]byte(response.GetInfo()["info"]), &info)

	return info.Image
}
