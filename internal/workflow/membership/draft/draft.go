// Package draft turns what other tools have written for a kubelet into a machine config. It does no I/O.
package draft

import (
	"encoding/base64"
	"strings"

	"github.com/siderolabs/gen/ensure"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/resources/k8s"
)

// Config is the part of a machine config that gets written. What is zero is left out.
type Config struct {
	Version string  `yaml:"version,omitempty"`
	Machine Machine `yaml:"machine,omitempty"`
	Cluster Cluster `yaml:"cluster,omitempty"`
	Host    Host    `yaml:"-"`
}

// Machine is that section.
type Machine struct {
	Network struct {
		Hostname string `yaml:"hostname,omitempty"`
	} `yaml:"network,omitempty"`
	Kubelet Kubelet `yaml:"kubelet,omitempty"`
}

// Kubelet is that section.
type Kubelet struct {
	Image            string `yaml:"image,omitempty"`
	RegisterWithFQDN bool   `yaml:"registerWithFQDN,omitempty"`
	NodeIP           struct {
		ValidSubnets []string `yaml:"validSubnets,omitempty"`
	} `yaml:"nodeIP,omitempty"`
	ClusterDNS                []string     `yaml:"clusterDNS,omitempty"`
	DefaultSeccomp            bool         `yaml:"defaultRuntimeSeccompProfileEnabled,omitempty"`
	DisableManifestsDirectory bool         `yaml:"disableManifestsDirectory,omitempty"`
	ExtraArgs                 k8s.Document `yaml:"extraArgs,omitempty"`
	ExtraConfig               k8s.Document `yaml:"extraConfig,omitempty"`
}

// Cluster is that section.
type Cluster struct {
	ControlPlane struct {
		Endpoint string `yaml:"endpoint,omitempty"`
	} `yaml:"controlPlane,omitempty"`
	Token string `yaml:"token,omitempty"`
	CA    struct {
		Crt string `yaml:"crt,omitempty"`
	} `yaml:"ca,omitempty"`
	Network Network `yaml:"network,omitempty"`
}

// Network is that section.
type Network struct {
	DNSDomain      string   `yaml:"dnsDomain,omitempty"`
	PodSubnets     []string `yaml:"podSubnets,omitempty"`
	ServiceSubnets []string `yaml:"serviceSubnets,omitempty"`
}

// Host is the HostConfig document.
type Host struct {
	KubeletBinary    string  `yaml:"kubeletBinary,omitempty"`
	RuntimeEndpoint  string  `yaml:"runtimeEndpoint,omitempty"`
	ResolvConf       *string `yaml:"resolvConf,omitempty"`
	CgroupRoot       string  `yaml:"cgroupRoot,omitempty"`
	SystemCgroups    string  `yaml:"systemCgroups,omitempty"`
	KubeletCgroups   string  `yaml:"kubeletCgroups,omitempty"`
	StaticPodListURL string  `yaml:"staticPodListURL,omitempty"`
}

// Base is a config that reaches a cluster.
func Base(endpoint, caPEM string) Config {
	c := Config{Version: "v1alpha1"}
	c.Cluster.ControlPlane.Endpoint, c.Cluster.CA.Crt = endpoint, base64.StdEncoding.EncodeToString([]byte(caPEM))

	return c
}

// YAML returns the config below a comment.
func (c Config) YAML(comment string) []byte {
	dump := func(value any) string {
		text := ensure.Value(yaml.Dump(value, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))) // strings, and what came from JSON

		return strings.TrimPrefix(string(text), "{}\n")
	}

	text := "# " + comment + "\n" + dump(c)
	if host := dump(c.Host); host != "" {
		text += "---\napiVersion: keelson.dev/v1alpha1\nkind: HostConfig\n" + host
	}

	return []byte(text)
}

// NetworkOf reads kubeadm's ClusterConfiguration. What it cannot read is left at its default.
func NetworkOf(clusterConfiguration string) Network {
	var file struct {
		Networking struct {
			DNSDomain     string `yaml:"dnsDomain"`
			PodSubnet     string `yaml:"podSubnet"`
			ServiceSubnet string `yaml:"serviceSubnet"`
		}
	}

	_ = yaml.Unmarshal([]byte(clusterConfiguration), &file)

	split := func(list string) []string {
		return strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })
	}

	return Network{file.Networking.DNSDomain, split(file.Networking.PodSubnet), split(file.Networking.ServiceSubnet)}
}
