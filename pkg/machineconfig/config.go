// Package machineconfig loads a machine config in Talos Linux's format: it applies patches,
// checks the result, and knows the file, line and column of every value.
package machineconfig

import (
	"net/netip"
	"time"

	"github.com/keelson-project/keelson/resources/k8s"
)

// Config is a merged config with its defaults filled in. Make one with Load.
// It may be read from several goroutines.
type Config struct {
	Kubelet    Kubelet
	Node       Node
	Cluster    Cluster
	Host       Host
	StaticPods []StaticPod

	view settings
}

// Kubelet holds the settings for the kubelet itself.
type Kubelet struct {
	Image string
	// ClusterDNS is empty unless it was set.
	ClusterDNS                          []string
	ExtraArgs                           map[string][]string
	ExtraConfig                         k8s.Document
	ExtraMounts                         []k8s.Mount
	CredentialProviderConfig            k8s.Document
	DefaultRuntimeSeccompProfileEnabled bool
	DisableManifestsDirectory           bool
	DiskQuotaSupport                    bool
}

// Node holds the settings for the node's identity.
type Node struct {
	ControlPlane     bool
	Hostname         string
	RegisterWithFQDN bool
	SkipRegistration bool
	ValidSubnets     []string
	VIPs             []netip.Addr
	Labels           map[string]string
	Annotations      map[string]string
	Taints           []k8s.Taint
}

// Cluster describes the cluster to join.
type Cluster struct {
	Endpoint string
	// CA is a PEM bundle: the issuing authority, then the accepted ones.
	CA                    string
	Token                 string
	DNSDomain             string
	PodSubnets            []netip.Prefix
	ServiceSubnets        []netip.Prefix
	ExternalCloudProvider bool
	// KubePrismPort is 0 unless KubePrism is enabled.
	KubePrismPort   uint16
	InlineManifests []InlineManifest
}

// InlineManifest is a named set of Kubernetes objects.
type InlineManifest struct {
	Name     string
	Contents string
}

// Host is the HostConfig document.
type Host struct {
	KubeletBinary   string
	RuntimeEndpoint string
	// Mode is "auto", "metal" or "container".
	Mode string
	// ResolvConf is nil when the choice is left to the agent.
	ResolvConf               *string
	CgroupRoot               string
	SystemCgroups            string
	KubeletCgroups           string
	StaticPodListURL         string
	CredentialProviderBinDir string
	Probation                time.Duration
	ClusterPatches           bool
}

// StaticPod is a pod for the kubelet to run by itself.
type StaticPod struct {
	Namespace string
	Name      string
	Manifest  k8s.Document
}

// Load applies the patches to the base in order, and checks the result. It reports all the
// problems it can at once. The config is nil if a layer could not be applied; after other errors
// it lacks the settings at fault, and is good for nothing but finding more problems.
func Load(base Layer, patches ...Layer) (*Config, Problems) {
	r := &reporter{}
	if !r.allowsPatches(len(patches), base.Name) {
		return nil, r.problems
	}

	s := stream{parser: parser{reporter: r}, documents: &node{kind: kindMap}}
	s.apply(base, true)

	for _, patch := range patches {
		if s.spent.excess() == "" {
			s.apply(patch, false)
		}
	}

	if r.errors > 0 {
		return nil, r.problems
	}

	(&checker{reporter: r}).checkStream(s.documents)
	config := decoder{r, r.unify(s.documents)}.config()
	r.problems.Sort(append([]Layer{base}, patches...))

	return config, r.problems
}

// YAML returns the merged config, secrets included. Loading it gives the same settings.
func (c *Config) YAML() ([]byte, error) {
	var documents []*node

	for _, document := range c.view.documents.all() {
		documents = append(documents, document)
	}

	return emit(documents)
}
