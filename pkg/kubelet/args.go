package kubelet

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

// flagName returns a key of extraArgs as the kubelet reads it.
func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

func validFlagName(name string) bool {
	return name != "" && name[0] >= 'a' && name[0] <= 'z' && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// forbiddenFlags maps each flag that extraArgs may not set to a hint.
func forbiddenFlags() map[string]string {
	const (
		fields   = "put the settings in machine.kubelet.extraConfig"
		identity = "remove it; cluster.controlPlane.endpoint, cluster.ca and cluster.token configure how the node joins"
	)

	return map[string]string{
		"help":                       "remove it; the kubelet would print its help and exit",
		"version":                    "choose the version with machine.kubelet.image, or kubeletBinary in HostConfig",
		"config":                     fields,
		"config-dir":                 fields,
		"cert-dir":                   "remove it; certificates are kept in " + CertDir,
		"kubeconfig":                 identity,
		"bootstrap-kubeconfig":       identity,
		"container-runtime":          "remove it; every runtime is remote, and runtimeEndpoint in HostConfig names it",
		"container-runtime-endpoint": "set runtimeEndpoint in HostConfig instead",
	}
}

// maxFlags is several times what any kubelet has. It bounds the memory that checking them takes.
const maxFlags = 1000

func loadFlags(b *builder) {
	b.Flags = map[string]setting.Flag{}
	forbidden := forbiddenFlags()

	for _, key := range slices.Sorted(maps.Keys(b.in.Config.ExtraArgs)) {
		name, path, values := flagName(key), report.Kubelet("extraArgs", key), b.in.Config.ExtraArgs[key].Values

		switch other, taken := b.Flags[name]; {
		case !validFlagName(name):
			rejectFlagName(b, key, path)
		case forbidden[name] != "":
			b.report.Errorf(report.Protected, path, "Keelson does not allow this flag").Hint = forbidden[name]
		case taken:
			b.report.Errorf(report.DuplicateFlag, path, "is the same flag as %q", other.Path[len(other.Path)-1]).
				Hintf("keep one spelling")
		case name == "pod-infra-container-image" && b.Release.Find(release.Flag, name).Presence == release.Absent:
			// kubeadm set it on every node, and it did nothing in the last releases that had it. It must not block an upgrade.
			b.report.Warnf(report.Ignored, path, "kubelet %s no longer has this flag, so Keelson leaves it out", b.Release).Hint = b.Release.Advice(name)
		case len(values) > 0 && len(b.Flags) == maxFlags:
			b.report.Errorf(report.OutOfRange, report.Kubelet("extraArgs"), "has more than %d flags, and no kubelet has that many", maxFlags).
				Hintf("check the indentation below extraArgs")

			return
		case len(values) > 0:
			b.Flags[name] = setting.Flag{Values: values, Path: path}
		}
	}
}

func rejectFlagName(b *builder, key string, path []string) {
	finding := b.report.Errorf(report.BadFlagName, path, "a flag name must start with a letter, and contain only lower-case letters, digits, - and _")

	switch {
	case strings.HasPrefix(key, "-"):
		finding.Hintf("drop the leading dashes")
	case strings.ContainsAny(key, "= "):
		finding.Hintf("write it as name: value")
	case setting.FlagOf(key) != "":
		finding.Hintf("move it to machine.kubelet.extraConfig, or write %q", setting.FlagOf(key))
	default:
		finding.Suggest(key, b.Release.Names(release.Flag))
	}
}

// setFlag sets a flag, unless the user has set it.
func (b *builder) setFlag(item candidate) {
	value, _ := item.value.(string)
	if value == "" {
		return
	}

	b.candidates = append(b.candidates, item)

	if name := strings.TrimPrefix(item.key, "--"); b.Flags[name].Values == nil {
		b.Flags[name] = setting.Flag{Values: []string{value}, Path: item.path}
	}
}

func addFlags(b *builder) {
	c := b.in.Config

	b.setFlag(candidate{"--config", ConfigPath, nil, reasonAlways})
	b.setFlag(candidate{"--cert-dir", CertDir, nil, reasonAlways})
	b.setFlag(candidate{"--hostname-override", b.in.Nodename, nil, "the node's name"})

	if !c.SkipNodeRegistration {
		b.setFlag(candidate{"--bootstrap-kubeconfig", BootstrapKubeconfigPath, nil, reasonAlways})
		b.setFlag(candidate{"--kubeconfig", KubeconfigPath, nil, reasonAlways})
	}

	if c.CloudProviderExternal {
		b.setFlag(candidate{"--cloud-provider", "external", []string{"cluster", "externalCloudProvider", "enabled"}, reasonDefault})
	}

	b.setFlag(candidate{"--node-ip", strings.Join(xslices.Map(nodeIPs(b), netip.Addr.String), ","), nil, "the node's addresses"})

	if len(b.providers) > 0 {
		setProviderFlag(b, "image-credential-provider-bin-dir", b.in.Profile.CredentialProviderBinDir,
			hostConfig("credentialProviderBinDir"), "set credentialProviderBinDir in HostConfig instead")
		setProviderFlag(b, "image-credential-provider-config", CredentialProviderConfigPath,
			report.Kubelet("credentialProviderConfig"), "remove either this flag or machine.kubelet.credentialProviderConfig")
	}
}

// nodeIPs drops the second address if the kubelet would reject two.
func nodeIPs(b *builder) []netip.Addr {
	ips := b.in.NodeIPs
	if len(ips) < 2 || OverridesNodeIP(b.in.Config) || b.AllowsTwoNodeIPs() {
		return ips
	}

	b.report.Warnf(report.SingleNodeIP, b.Flag("cloud-provider").Path,
		"kubelet %s accepts only one node IP with this cloud provider, so it gets %s and not %s", b.Release, ips[0], ips[1]).
		Hintf("use kubelet 1.29 or later, with an external cloud provider")

	return ips[:1]
}

func setProviderFlag(b *builder, name, value string, path []string, hint string) {
	if v := b.Flag(name); v.Set() && v.Text() != value {
		b.report.Errorf(report.Protected, v.Path, "Keelson sets this flag while a credential provider is configured").Hint = hint
	}

	delete(b.Flags, name)
	b.setFlag(candidate{"--" + name, value, path, reasonAlways})
}
