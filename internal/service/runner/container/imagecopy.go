//go:build linux

package container

import (
	"context"
	"io"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// copyFromPods copies an image from the pods' namespace. That uses no disk space, since namespaces share
// their blobs. The copy gets no tag, because that would hide a later move of the original's tag.
func (c *client) copyFromPods(ctx context.Context, image images.Image) (images.Image, error) {
	copied, err := c.Pull(ctx, pinName(image.Target.Digest), containerd.WithResolver(podsImage{c.ContentStore(), image.Target}))
	if err != nil {
		return images.Image{}, err
	}

	return copied.Metadata(), nil
}

// podsImage is a registry resolver that serves one image from the pods' namespace.
type podsImage struct {
	store  content.Provider
	target ocispec.Descriptor
}

func (p podsImage) Resolve(_ context.Context, ref string) (string, ocispec.Descriptor, error) {
	return ref, p.target, nil
}

func (p podsImage) Fetcher(context.Context, string) (remotes.Fetcher, error) { return p, nil }

func (podsImage) Pusher(context.Context, string) (remotes.Pusher, error) {
	return nil, errdefs.ErrNotImplemented
}

func (p podsImage) Fetch(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	reader, err := p.store.ReaderAt(namespaces.WithNamespace(ctx, podsNamespace), blob)
	if err != nil {
		return nil, err
	}

	return readCloser{content.NewReader(reader), reader}, nil
}
