// Package machineconfig loads a machine config in Talos Linux's format. It applies patches,
// validates the result, and records the file, line and column of every value.
//
// Load works in four steps:
//
//  1. Parse each layer into a tree (text.go, parse.go, limits.go), a large one in pieces (pieces.go).
//  2. Merge the trees in order (merge.go, jsonpatch.go, kubeletconfiguration.go).
//  3. Check keys and types (check.go) against the list of settings (settings.go).
//  4. Decode the values into a Config (decode.go, values.go).
//
// leftovers.go finds what templates leave behind, and foreign.go recognizes the files of other tools.
// hostconfig.go and hostchecks.go hold everything about the HostConfig document. The settings that change the host are
// listed in hostshapes.go, and decoded in hostdecode.go, hostvalues.go and registries.go.
package machineconfig

import (
	"net/netip"

	"github.com/keelson-project/keelson/resources/k8s"
)

// Config is a merged config with its defaults filled in. Load creates it. It is safe for concurrent reads.
type Config struct {
	Kubelet    Kubelet
	Node       Node
	Cluster    Cluster
	Host       Host
	StaticPods []StaticPod
	// Checks are those in HostConfig, sorted by name. They are not in Host, which must stay comparable with ==.
	Checks []Check
	// HostSettings are empty unless Host.PrepareHost is set.
	HostSettings HostSettings

	tree *tree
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
	// CA is a PEM bundle: the issuing CA, followed by the accepted CAs.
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

// StaticPod is a pod that the kubelet runs without the API server.
type StaticPod struct {
	Namespace string
	Name      string
	Manifest  k8s.Document
}

// Load applies the patches to the base in order, and validates the result. It reports as many problems as it can. The
// config is nil if a layer could not be applied. After any other error, the config lacks the invalid settings, and must
// be used only to find more problems.
func Load(base Layer, patches ...Layer) (*Config, Problems) {
	if r := new(reporter); !checkPatchCount(r, len(patches), base.Name) {
		return nil, r.problems
	}

	layers := append([]Layer{base}, patches...)

	config, problems := load(func(p *patcher) {
		for i, layer := range layers {
			if p.parser.total.exceededLimit() == "" {
				p.apply(layer, i == 0)
			}
		}
	})
	problems.Sort(layers)

	return config, problems
}

// LoadMerged loads what Config.YAML has returned. Unlike a file, that may be larger than 4 MiB.
func LoadMerged(text string) (*Config, Problems) {
	const name = "machineconfig"

	config, problems := load(func(p *patcher) {
		if documents, ok := p.parser.parseText(name, text); ok {
			p.applyDocuments(documents, true)
		}
	})
	problems.Sort([]Layer{{Name: name}})

	return config, problems
}

func load(applyLayers func(*patcher)) (*Config, Problems) {
	var config *Config

	p, merged := mergeAndCheck(applyLayers)
	if merged != nil {
		config = decoder{p.reporter, *merged}.config()
		config.tree = newTree(merged, p.parser.total.nodes, applyLayers)
	}

	for _, file := range p.foreign {
		if p.reportForeign(file) {
			config = nil
		}
	}

	p.renameFields()
	p.dropRedundant()

	return config, p.problems
}

// mergeAndCheck returns no view if a layer could not be applied.
func mergeAndCheck(applyLayers func(*patcher)) (*patcher, *view) {
	r := &reporter{}
	p := &patcher{reporter: r, parser: parser{reporter: r}, documents: &node{kind: kindMap}, fields: map[Position]path{}}

	if applyLayers(p); r.errors > 0 {
		return p, nil
	}

	(&checker{reporter: r}).checkDocuments(p.documents)

	return p, new(newView(r, p.documents))
}

// YAML returns the merged config, including its secrets. Loading it gives the same settings.
func (c *Config) YAML() ([]byte, error) {
	return emit(c.tree.get().documents.present())
}
