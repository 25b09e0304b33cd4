package membership

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/workflow/membership/convert"
)

// The lookups in this file treat a missing or forbidden object as empty: only kubeadm clusters have all of them.

func configMapValue(ctx context.Context, client bootstrap.Client, name, key string) (string, error) {
	var configMap struct{ Data map[string]string }

	if err := client.Find(ctx, "/api/v1/namespaces/kube-system/configmaps/"+name, &configMap); err != nil {
		return "", fmt.Errorf("read %s in kube-system: %w", name, err)
	}

	return configMap.Data[key], nil
}

func clusterNetwork(ctx context.Context, client bootstrap.Client) (convert.Network, error) {
	text, err := configMapValue(ctx, client, "kubeadm-config", "ClusterConfiguration")
	if err != nil || text != "" {
		return convert.NetworkOf(text), err
	}

	var services struct{ Spec struct{ CIDRs []string } }

	if err := client.Find(ctx, "/apis/networking.k8s.io/v1/servicecidrs/kubernetes", &services); err != nil {
		return convert.Network{}, fmt.Errorf("read the service subnets: %w", err)
	}

	return convert.Network{ServiceSubnets: services.Spec.CIDRs}, nil
}

func findNode(ctx context.Context, client bootstrap.Client, name string) (node *corev1.Node, _ error) {
	if err := client.Find(ctx, "/api/v1/nodes/"+name, &node); err != nil {
		return nil, fmt.Errorf("read the Node %s: %w", name, err)
	}

	return node, nil
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// internalIPs returns the first InternalIP of each address family, which are the ones that the kubelet uses.
func internalIPs(node *corev1.Node) (addresses []netip.Addr) {
	for _, listed := range node.Status.Addresses {
		address, err := netip.ParseAddr(listed.Address)
		if err == nil && listed.Type == corev1.NodeInternalIP && !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Is4() == address.Is4() }) {
			addresses = append(addresses, address)
		}
	}

	return addresses
}
