//go:build linux

package container

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/images"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/resources/config"
)

// disposableLabel marks a pinned image whose tags Prune removes too: one that was pulled, or has run.
// An imported image that was only validated, as in a dry run, keeps its tags: the host may have no registry.
const disposableLabel = "keelson.dev/disposable"

func (c *client) markUsed(ctx context.Context, name string) error {
	image, err := c.ImageService().Get(ctx, name)
	if err != nil || image.Labels[disposableLabel] != "" {
		return err
	}

	image.Labels = map[string]string{disposableLabel: "used"}
	_, err = c.ImageService().Update(ctx, image, "labels."+disposableLabel)

	return err
}

// Prune implements runner.Pinner. An image that was never pinned stays: it may have been imported
// for the next upgrade.
func (b *Backend) Prune(ctx context.Context, keep []config.Pin) error {
	endpoint := b.lastEndpoint()
	if endpoint == "" {
		return nil
	}

	ctx, cancel := clock.WithTimeout(ctx, startTimeout)
	defer cancel()

	return dial(ctx, endpoint, func(ctx context.Context, c *client) error {
		b.starting.Lock()
		kept, err := c.imagesInUse(ctx)
		b.starting.Unlock()

		if err != nil {
			return fmt.Errorf("list the kubelet's containers: %w", err)
		}

		for _, pin := range keep {
			if pin.Image != "" {
				kept = append(kept, pin.Image)
			}
		}

		if err := c.removeImages(ctx, kept); err != nil {
			return fmt.Errorf("remove the kubelet's old images: %w", err)
		}

		if len(kept) > 0 {
			return nil
		}

		return fsutil.Remove(b.endpointFile())
	})
}

// imagesInUse first removes the containers that a crash left behind.
func (c *client) imagesInUse(ctx context.Context) ([]string, error) {
	all, err := c.ContainerService().List(ctx)
	if err != nil {
		return nil, err
	}

	var used []string

	for _, container := range all {
		if isLeftover(container.ID, time.Since(container.CreatedAt), container.ID == kubeletID && c.isRunning(ctx, kubeletID)) {
			if _, err := c.remove(ctx, container.ID); err == nil {
				continue
			}
		}

		used = append(used, container.Image)
	}

	return used, nil
}

// isLeftover is false for a recent container, which may be about to start, or still validating on a slow host.
func isLeftover(id string, age time.Duration, running bool) bool {
	return strings.HasPrefix(id, validationPrefix) && age > vet.MaxAge || id == kubeletID && !running && age > 2*startTimeout
}

func (c *client) removeImages(ctx context.Context, kept []string) error {
	all, err := c.ImageService().List(ctx)
	if err != nil {
		return err
	}

	for _, name := range unwanted(all, kept) {
		// Unpacking reuses a layer without holding it, so garbage collection must end before the next image is unpacked.
		if err := c.ImageService().Delete(ctx, name, images.SynchronousDelete()); ignoreNotFound(err) != nil {
			return err
		}
	}

	return nil
}

// unwanted returns the names to remove. A pinned name comes after its tags, so that a retry finds the remaining ones.
func unwanted(all []images.Image, kept []string) []string {
	var names []string

	for _, pinned := range all {
		if pinned.Name != pinName(pinned.Target.Digest) {
			continue
		}

		var aliases []string

		for _, image := range all {
			if image.Target.Digest == pinned.Target.Digest && image.Name != pinned.Name {
				aliases = append(aliases, image.Name)
			}
		}

		switch {
		case slices.ContainsFunc(kept, func(name string) bool { return name == pinned.Name || slices.Contains(aliases, name) }):
		case pinned.Labels[disposableLabel] == "":
			names = append(names, pinned.Name)
		default:
			names = append(append(names, aliases...), pinned.Name)
		}
	}

	return names
}
