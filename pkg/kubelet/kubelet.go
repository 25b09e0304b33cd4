// Package kubelet builds the kubelet's config file and flags from a machine config, and reports
// the settings that the kubelet would reject or ignore. It does no I/O.
//
// The validation rules are listed in internal/rules/rules.go, and documented in docs/kubelet.md.
package kubelet

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// The paths on the node that a spec refers to.
const (
	ConfigPath                   = "/etc/kubernetes/kubelet.yaml"
	CertDir                      = "/var/lib/kubelet/pki"
	BootstrapKubeconfigPath      = "/etc/kubernetes/bootstrap-kubeconfig"
	KubeconfigPath               = "/etc/kubernetes/kubeconfig-kubelet"
	ClientCAPath                 = "/etc/kubernetes/pki/ca.crt"
	CredentialProviderConfigPath = "/etc/kubernetes/kubelet-credentialproviderconfig.yaml"
	// ManifestsDir holds static pods. If the machine config disables it, the config's own static pods go in
	// PrivateManifestsDir.
	ManifestsDir        = "/etc/kubernetes/manifests"
	PrivateManifestsDir = "/etc/kubernetes/keelson-manifests"
)

// Inputs holds everything that a spec depends on.
type Inputs struct {
	Config   k8s.KubeletConfigSpec
	Nodename string
	// NodeIPs may be empty if OverridesNodeIP is true.
	NodeIPs []netip.Addr
	Profile host.HostProfileSpec
}

// Build returns the spec and all findings, ordered by path. If the findings include errors, the spec may be displayed
// but must not be run.
//
// It applies the rules for Profile.KubeletVersion. If that is empty, it uses the image's tag, and then the newest
// release that Keelson knows.
func Build(in Inputs) (k8s.KubeletSpecSpec, Findings) {
	b := build(in)

	return b.spec(), findingsOf(&b.report)
}

// OverridesNodeIP reports whether extraArgs sets node-ip, in which case the agent chooses no address.
func OverridesNodeIP(config k8s.KubeletConfigSpec) bool {
	for key, arg := range config.ExtraArgs {
		if flagName(key) == "node-ip" && len(arg.Values) > 0 {
			return true
		}
	}

	return false
}

// Essence returns the spec without the labels and taints, which the kubelet reads only when it registers. The kubelet
// must restart if, and only if, the result changes.
func Essence(spec k8s.KubeletSpecSpec) k8s.KubeletSpecSpec {
	spec = spec.DeepCopy()
	spec.Args = slices.DeleteFunc(spec.Args, func(arg string) bool {
		return strings.HasPrefix(arg, "--node-labels=") || strings.HasPrefix(arg, "--register-with-taints=")
	})

	if config := decoded(spec.Config); config != nil {
		delete(config, "registerWithTaints")
		spec.Config = document(config)
	}

	return spec
}

// document encodes plain data as JSON, which cannot fail.
func document(value any) k8s.Document {
	doc, _ := k8s.NewDocument(value)

	return doc
}
