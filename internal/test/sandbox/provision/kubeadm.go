package provision

import (
	"context"
	"io"
)

const kubeadm = "kubeadm"

// Kubeadm returns the peer whose clusters and nodes Keelson takes on, fetching it if need be.
// It alters the machine that it runs on, so run it only in a host.
func Kubeadm(ctx context.Context, log io.Writer) (string, error) {
	p, err := newProvisioner(log)
	if err != nil {
		return "", err
	}
	paths, err := p.kubernetes(ctx, KubernetesVersion, func(found string) bool { return found == KubernetesVersion }, kubeadm)
	return paths[kubeadm], err
}
