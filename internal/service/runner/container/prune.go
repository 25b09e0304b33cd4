//go:build linux

package container

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/images"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/resources/config"
)

// disposableLabel marks a pinned image whose tags go with it: one that was pulled, or has had its turn.
// One that was imported and only tried, as by a dry run, may be all that a host with no registry has.
const disposableLabel = "keelson.dev/disposable"

func (d *daemon) markUsed(ctx context.Context, name string) error {
	image, err := d.ImageService().Get(ctx, name)
	if err != nil || image.Labels[disposableLabel] != "" {
		return err
	}

	image.Labels = map[string]string{disposableLabel: "used"}
	_, err = d.ImageService().Update(ctx, image, "labels."+disposableLabel)

	return err
}

// Prune implements runner.Pinner. An image that was never pinned stays: it may have been imported
// for the next upgrade.
func (w *Backend) Prune(ctx context.Context, keep []config.Pin) error {
	endpoint := w.lastEndpoint()
	if endpoint == "" {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	ctx, d, err := dial(ctx, endpoint)
	if err != nil {
		return err
	}

	defer d.close()

	w.starting.Lock()
	kept, err := d.imagesInUse(ctx)
	w.starting.Unlock()

	if err != nil {
		return fmt.Errorf("list the kubelet's containers: %w", err)
	}

	for _, pin := range keep {
		if pin.Image != "" {
			kept = append(kept, pin.Image)
		}
	}

	if err := d.removeImages(ctx, kept); err != nil {
		return fmt.Errorf("remove the kubelet's old images: %w", err)
	}

	if len(kept) > 0 {
		return nil
	}

	return fsutil.Remove(w.endpointFile())
}

// imagesInUse first removes the containers that a crash left. A young one may be about to start.
func (d *daemon) imagesInUse(ctx context.Context) ([]string, error) {
	all, err := d.ContainerService().List(ctx)
	if err != nil {
		return nil, err
	}

	var used []string

	for _, container := range all {
		left := strings.HasPrefix(container.ID, probePrefix) || container.ID == kubeletID && !d.runs(ctx, container.ID)

		if left && time.Since(container.CreatedAt) > 2*startTimeout {
			if _, err := d.remove(ctx, container.ID); err == nil {
				continue
			}
		}

		used = append(used, container.Image)
	}

	return used, nil
}

func (d *daemon) removeImages(ctx context.Context, kept []string) error {
	all, err := d.ImageService().List(ctx)
	if err != nil {
		return err
	}

	// The pinned name goes last, so that what a failure leaves is found again.
	for _, name := range unwanted(all, kept) {
		if err := d.ImageService().Delete(ctx, name); unlessGone(err) != nil {
			return err
		}
	}

	return nil
}

// unwanted returns the names to remove, each image's pinned name after its tags.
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
