//go:build linux

package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"
	remoteerrors "github.com/containerd/containerd/v2/core/remotes/errors"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"

	"github.com/keelson-project/keelson/pkg/reconcile"
)

const defaultHostsDir = "/etc/containerd/certs.d"

// pull downloads an image. The client library does the download, so it needs containerd's mirror config.
func (c *client) pull(ctx context.Context, ref reference.Named, progress func(string)) (images.Image, error) {
	hostsDirs := cmp.Or(c.RegistryConfigPath, defaultHostsDir)

	var (
		downloaded pullProgress
		image      containerd.Image
	)

	progress("pulling " + ref.String())

	err := downloaded.watch(ctx, func(amount string) { progress(fmt.Sprintf("pulling %s: %s", ref, amount)) }, func(ctx context.Context) (err error) {
		hosts := config.ConfigureHosts(ctx, config.HostOptions{HostDir: hostDirIn(hostsDirs), UpdateClient: downloaded.attach})
		image, err = c.Pull(ctx, ref.String(),
			containerd.WithResolver(docker.NewResolver(docker.ResolverOptions{Hosts: hosts})),
			containerd.WithImageHandler(images.HandlerFunc(downloaded.expect)))

		return err
	})
	if err != nil {
		return images.Image{}, cmp.Or(ctx.Err(), explainPull(err, ref, hostsDirs))
	}

	return image.Metadata(), nil
}

// hostDirIn finds a registry's hosts.toml in the first of a list of directories that has one.
func hostDirIn(list string) func(string) (string, error) {
	return func(registry string) (string, error) {
		for _, root := range filepath.SplitList(list) {
			if dir, err := config.HostDirFromRoot(root)(registry); !errdefs.IsNotFound(err) {
				return dir, err
			}
		}

		return "", errdefs.ErrNotFound
	}
}

// explainPull adds a remedy, and treats every failure as temporary.
func explainPull(err error, ref reference.Named, hostsDirs string) error {
	const byHand = "or import it with `ctr -n " + ownNamespace + " images import`"

	response, _ := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)

	switch registry := reference.Domain(ref); {
	case errdefs.IsNotFound(err):
		return reconcile.Waiting("the image %s, which its registry does not have (%v); correct machine.kubelet.image, push it, %s", ref, err, byHand)
	case errors.Is(err, docker.ErrInvalidAuthorization), response.StatusCode == http.StatusUnauthorized, response.StatusCode == http.StatusForbidden:
		return reconcile.Waiting("access to the image %s (%v); check its name, give %s an Authorization header in its hosts.toml under %s, %s",
			ref, err, registry, hostsDirs, byHand)
	default:
		return reconcile.Waiting("the image %s (%v); check that %s can be reached and the disk has room, name a mirror under %s, %s",
			ref, err, registry, hostsDirs, byHand)
	}
}
