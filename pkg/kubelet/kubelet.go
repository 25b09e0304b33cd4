// Package kubelet turns what a machine config asks for into what the kubelet runs with,
// and says what the kubelet would refuse or ignore. It does no I/O.
//
// docs/kubelet.md lists the settings and the rules.
package kubelet

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Where a spec expects its files on the node.
const (
	ConfigPath                   = "/etc/kubernetes/kubelet.yaml"
	CertDir                      = "/var/lib/kubelet/pki"
	BootstrapKubeconfigPath      = "/etc/kubernetes/bootstrap-kubeconfig"
	KubeconfigPath               = "/etc/kubernetes/kubeconfig-kubelet"
	ClientCAPath                 = "/etc/kubernetes/pki/ca.crt"
	CredentialProviderConfigPath = "/etc/kubernetes/kubelet-credentialproviderconfig.yaml"
	// ManifestsDir holds static pods, unless the machine config disables it. Its own static
	// pods then go in PrivateManifestsDir.
	ManifestsDir        = "/etc/kubernetes/manifests"
	PrivateManifestsDir = "/etc/kubernetes/keelson-manifests"
)

// Inputs is all that a spec depends on.
type Inputs struct {
	Config   k8s.KubeletConfigSpec
	Nodename string
	// NodeIPs may be empty where OverridesNodeIP is true.
	NodeIPs []netip.Addr
	Profile host.HostProfileSpec
}

// Build returns the spec and all findings, ordered by path. With errors among them the
// spec is a best effort, fit to show but not to run.
//
// The rules are those of Profile.KubeletVersion, else of the image's tag, else of the
// newest release that Keelson knows.
func Build(in Inputs) (k8s.KubeletSpecSpec, Findings) {
	b := build(in)
	spec := b.spec()

	return spec, findingsOf(&b.report)
}

// OverridesNodeIP reports whether extraArgs sets node-ip, so that no address need be chosen.
func OverridesNodeIP(config k8s.KubeletConfigSpec) bool {
	for key, arg := range config.ExtraArgs {
		if flagName(key) == "node-ip" && len(arg.Values) > 0 {
			return true
		}
	}

	return false
}

// Essence returns the spec without the labels and taints, which the kubelet reads only when
// it registers. The kubelet has to restart exactly when the essence changes.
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

// document encodes what was decoded from JSON or built of plain values, which cannot fail.
func document(value any) k8s.Document {
	doc, _ := k8s.NewDocument(value)

	return doc
}
