package convert

import (
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// ForCluster converts a cluster's kubelet-config, which may be empty, to a patch. The warnings list what it omits.
func ForCluster(kubeletConfig string, network Network) (c Config, warnings []string, _ error) {
	if kubeletConfig == "" {
		c.Cluster.Network = network

		return c, nil, nil
	}

	fields, unknown, err := ReadFields(kubeletConfig)
	if err != nil {
		return Config{}, nil, err
	} else if len(unknown) > 0 {
		warnings = append(warnings, "ignoring unknown fields in the cluster's kubelet settings: "+strings.Join(unknown, ", "))
	}

	// kubeadm copies the cgroup driver and resolvConf from the first control plane node. Keelson detects them on each host.
	s := Settings{Fields: without(fields, "cgroupDriver")}

	effective, err := s.Effective()
	if err != nil {
		return Config{}, nil, err
	}

	c = s.toConfig(effective, network)
	if file := c.Host.ResolvConf; file != nil && (*file == plan.DefaultResolvConf || *file == plan.UpstreamResolvConf) {
		c.Host.ResolvConf = nil
	}

	if protected := protectedFields(effective); len(protected) > 0 {
		warnings = append(warnings, "ignoring protected fields in the cluster's kubelet settings: "+strings.Join(protected, ", "))
	}

	return c, warnings, nil
}

// protectedFields lists the fields that differ from a value that Keelson enforces.
func protectedFields(c *v1beta1.KubeletConfiguration) []string {
	other := func(name, usual string) bool { return name != "" && path.Clean(name) != usual }

	differs := map[string]bool{
		"port":                             c.Port != 10250,
		"authentication.anonymous.enabled": ptr.Deref(c.Authentication.Anonymous.Enabled, false),
		"authentication.webhook.enabled":   !ptr.Deref(c.Authentication.Webhook.Enabled, true),
		"authentication.x509.clientCAFile": other(c.Authentication.X509.ClientCAFile, kubelet.ClientCAPath),
		"authorization.mode":               c.Authorization.Mode != v1beta1.KubeletAuthorizationModeWebhook,
		"staticPodPath":                    other(c.StaticPodPath, kubelet.ManifestsDir),
	}
	maps.DeleteFunc(differs, func(_ string, differs bool) bool { return !differs })

	return slices.Sorted(maps.Keys(differs))
}
