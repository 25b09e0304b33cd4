package membership

import (
	"context"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/workflow/membership/draft"
)

// What is read here may be absent, or kept from nodes. Only a cluster that kubeadm made has most of it.

func configMapValue(ctx context.Context, api bootstrap.API, name, key string) (string, error) {
	var configMap struct{ Data map[string]string }

	if _, err := api.Find(ctx, "/api/v1/namespaces/kube-system/configmaps/"+name, &configMap); err != nil {
		return "", fmt.Errorf("read %s in kube-system: %w", name, err)
	}

	return configMap.Data[key], nil
}

func networkOf(ctx context.Context, api bootstrap.API) (draft.Network, error) {
	text, err := configMapValue(ctx, api, "kubeadm-config", "ClusterConfiguration")
	if err != nil || text != "" {
		return draft.NetworkOf(text), err
	}

	var services struct{ Spec struct{ CIDRs []string } }

	if _, err := api.Find(ctx, "/apis/networking.k8s.io/v1/servicecidrs/kubernetes", &services); err != nil {
		return draft.Network{}, fmt.Errorf("read the service subnets: %w", err)
	}

	return draft.Network{ServiceSubnets: services.Spec.CIDRs}, nil
}

// nodeNamed returns nil if there is none to be seen.
func nodeNamed(ctx context.Context, api bootstrap.API, name string) (*corev1.Node, error) {
	var node corev1.Node

	if found, err := api.Find(ctx, "/api/v1/nodes/"+name, &node); err != nil {
		return nil, fmt.Errorf("read the Node %s: %w", name, err)
	} else if !found {
		return nil, nil
	}

	return &node, nil
}

func isReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}

	return false
}

// isThisHost takes both IDs, since clones share the one and containers the other.
func isThisHost(node *corev1.Node) bool {
	read := func(name string) string {
		text, _ := os.ReadFile(name)

		return strings.TrimSpace(string(text))
	}

	return node.Status.NodeInfo.MachineID == read("/etc/machine-id") && node.Status.NodeInfo.BootID == read("/proc/sys/kernel/random/boot_id")
}
