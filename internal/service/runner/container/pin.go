//go:build linux

package container

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

const (
	// pinPrefix and a digest make a name that no tag can move, and that no registry answers to.
	pinPrefix = "keelson.invalid/kubelet@"
	// lookTimeout is for a question that containerd answers from its own records.
	lookTimeout = 5 * time.Second
)

func pinName(sum digest.Digest) string { return pinPrefix + sum.String() }

// Pin implements runner.Pinner.
func (w *Backend) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error) {
	source := c.Kubelet.Image

	ref, err := reference.ParseDockerRef(source)
	if err != nil {
		return config.Pin{}, fmt.Errorf("machine.kubelet.image %q is not an image's name: %w", source, err)
	}

	ctx, d, err := w.open(ctx, c.Host.RuntimeEndpoint)
	if err != nil {
		return config.Pin{}, err
	}

	defer d.close()

	if current.Image != "" && current.Source == source {
		if err := d.ensure(ctx, current.Image, source, progress); err != nil {
			return config.Pin{}, err
		}

		return current, nil
	}

	name, err := d.obtain(ctx, ref, progress)
	if err != nil {
		return config.Pin{}, err
	}

	version, err := d.version(ctx, name)
	if err != nil {
		return config.Pin{}, fmt.Errorf("%s does not work as a kubelet: %w", source, err)
	}

	return config.Pin{Source: source, Image: name, Version: version}, nil
}

// ensure makes a pinned image ready to run. If it is gone, it fetches that very digest, wherever the tag now points.
func (d *daemon) ensure(ctx context.Context, name, source string, progress func(string)) error {
	if err := d.unpack(ctx, name, progress); !errdefs.IsNotFound(err) {
		return err
	}

	ref, err := reference.ParseDockerRef(source)
	if err == nil {
		ref, err = reference.WithDigest(reference.TrimNamed(ref), digest.Digest(strings.TrimPrefix(name, pinPrefix)))
	}

	if err != nil {
		return fmt.Errorf("restore %s from %q: %w", name, source, err)
	}

	_, err = d.obtain(ctx, ref, progress)

	return err
}

// obtain gives an image its pinned name, and makes it ready to run.
func (d *daemon) obtain(ctx context.Context, ref reference.Named, progress func(string)) (string, error) {
	image, err := d.fetch(ctx, ref, progress)
	if err != nil {
		return "", err
	}

	name := pinName(image.Target.Digest)
	pinned := images.Image{Name: name, Target: image.Target, Labels: image.Labels}

	if _, err := d.ImageService().Create(ctx, pinned); err != nil && !errdefs.IsAlreadyExists(err) {
		return "", fmt.Errorf("pin %s: %w", ref, err)
	}

	return name, d.unpack(ctx, name, progress)
}

// fetch returns an image whose content is in the agent's namespace, by the shortest way.
func (d *daemon) fetch(ctx context.Context, ref reference.Named, progress func(string)) (images.Image, error) {
	image, namespace, err := d.find(ctx, ref)
	if unlessGone(err) != nil {
		return image, fmt.Errorf("look for %s in containerd: %w", ref, err)
	}

	if namespace == ownNamespace && d.isWhole(ctx, image) {
		return image, nil
	}

	// This fails if containerd is set to discard the layers that it has unpacked for pods.
	if namespace == podsNamespace {
		if copied, err := d.copyFromPods(ctx, image); err == nil {
			return copied, nil
		}
	}

	image, err = d.pull(ctx, ref, progress)
	image.Labels = map[string]string{disposableLabel: "pulled"}

	return image, err
}

// find looks among the agent's images and then the pods'. A digest is found under any name.
func (d *daemon) find(ctx context.Context, ref reference.Named) (images.Image, string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()

	filter := fmt.Sprintf("name==%q", ref)
	if digested, ok := ref.(reference.Digested); ok {
		filter = fmt.Sprintf("target.digest==%q", digested.Digest())
	}

	for _, namespace := range []string{ownNamespace, podsNamespace} {
		if found, err := d.ImageService().List(namespaces.WithNamespace(ctx, namespace), filter); err != nil {
			return images.Image{}, "", err
		} else if len(found) > 0 {
			return found[0], namespace, nil
		}
	}

	return images.Image{}, "", errdefs.ErrNotFound
}

func (d *daemon) isWhole(ctx context.Context, image images.Image) bool {
	available, _, _, missing, err := images.Check(ctx, d.ContentStore(), image.Target, platforms.Default())

	return err == nil && available && len(missing) == 0
}

func (d *daemon) unpack(ctx context.Context, name string, progress func(string)) error {
	look, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()

	image, err := d.GetImage(look, name)
	if err != nil {
		return fmt.Errorf("look for %s in containerd: %w", name, err)
	}

	if done, _ := image.IsUnpacked(look, d.Snapshotter); done {
		return nil
	}

	progress("unpacking the kubelet's image")

	if err := image.Unpack(ctx, d.Snapshotter); err != nil {
		return fmt.Errorf("unpack %s: %w", name, err)
	}

	return nil
}

// Superseded implements runner.Pinner. It asks no registry.
func (w *Backend) Superseded(ctx context.Context, pin config.Pin) bool {
	ref, err := reference.ParseDockerRef(pin.Source)
	if err != nil {
		return false
	}

	ctx, d, err := dial(ctx, w.lastEndpoint())
	if err != nil {
		return false
	}

	defer d.close()

	image, _, err := d.find(ctx, ref)

	return err == nil && pinName(image.Target.Digest) != pin.Image
}
