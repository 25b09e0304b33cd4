package draft

import (
	"maps"
	"path"
	"slices"

	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// ForCluster makes a patch of the settings that a cluster keeps for all its kubelets, which may be nil.
// It also names those that Keelson does not allow.
func ForCluster(fields Fields, network Network) (_ Config, refused []string, _ error) {
	if fields == nil {
		return Config{Cluster: Cluster{Network: network}}, nil, nil
	}

	// kubeadm copies the driver and the resolver from the first control plane's host, and Keelson asks this one.
	s := Settings{Fields: without(fields, "cgroupDriver")}

	effective, err := s.Effective()
	if err != nil {
		return Config{}, nil, err
	}

	c := s.place(effective, network)
	if file := c.Host.ResolvConf; file != nil && (*file == plan.DefaultResolvConf || *file == plan.UpstreamResolvConf) {
		c.Host.ResolvConf = nil
	}

	return c, overruled(effective), nil
}

func overruled(c *v1beta1.KubeletConfiguration) []string {
	is := func(value *bool, wanted bool) bool { return value != nil && *value == wanted }
	other := func(name, usual string) bool { return name != "" && path.Clean(name) != usual }

	differs := map[string]bool{
		"port":                             c.Port != 10250,
		"authentication.anonymous.enabled": is(c.Authentication.Anonymous.Enabled, true),
		"authentication.webhook.enabled":   is(c.Authentication.Webhook.Enabled, false),
		"authentication.x509.clientCAFile": other(c.Authentication.X509.ClientCAFile, kubelet.ClientCAPath),
		"authorization.mode":               c.Authorization.Mode != v1beta1.KubeletAuthorizationModeWebhook,
		"staticPodPath":                    other(c.StaticPodPath, kubelet.ManifestsDir),
	}
	maps.DeleteFunc(differs, func(_ string, differs bool) bool { return !differs })

	return slices.Sorted(maps.Keys(differs))
}
