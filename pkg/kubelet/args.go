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

// refusedFlags maps each flag that extraArgs may never hold to the remedy.
func refusedFlags() map[string]string {
	const (
		fields   = "put the settings in machine.kubelet.extraConfig"
		identity = "remove it; cluster.controlPlane.endpoint, cluster.ca and cluster.token say how the node joins"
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

func (b *builder) loadFlags() {
	b.Flags = map[string]setting.Flag{}
	refused := refusedFlags()

	for _, key := range slices.Sorted(maps.Keys(b.in.Config.ExtraArgs)) {
		name, path, values := flagName(key), report.Kubelet("extraArgs", key), b.in.Config.ExtraArgs[key].Values

		switch other, taken := b.Flags[name]; {
		case !validFlagName(name):
			b.refuseFlagName(key, path)
		case refused[name] != "":
			b.report.Errorf(report.Protected, path, "this flag cannot be set under Keelson").Hint = refused[name]
		case taken:
			b.report.Errorf(report.DuplicateFlag, path, "is the same flag as %q", other.Path[len(other.Path)-1]).
				Hintf("keep one spelling")
		case len(values) > 0:
			b.Flags[name] = setting.Flag{Values: values, Path: path}
		}
	}
}

func (b *builder) refuseFlagName(key string, path []string) {
	finding := b.report.Errorf(report.BadFlagName, path, "a flag's name has only lower-case letters, digits, - and _, and starts with a letter")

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

// setFlag gives the kubelet a flag, unless the user did.
func (b *builder) setFlag(o offer) {
	value, _ := o.value.(string)
	if value == "" {
		return
	}

	b.offers = append(b.offers, o)

	if name := strings.TrimPrefix(o.key, "--"); b.Flags[name].Values == nil {
		b.Flags[name] = setting.Flag{Values: []string{value}, Path: o.path}
	}
}

func (b *builder) addFlags() {
	c := b.in.Config

	b.setFlag(offer{"--config", ConfigPath, nil, reasonAlways})
	b.setFlag(offer{"--cert-dir", CertDir, nil, reasonAlways})
	b.setFlag(offer{"--hostname-override", b.in.Nodename, nil, "the node's name"})

	if !c.SkipNodeRegistration {
		b.setFlag(offer{"--bootstrap-kubeconfig", BootstrapKubeconfigPath, nil, reasonAlways})
		b.setFlag(offer{"--kubeconfig", KubeconfigPath, nil, reasonAlways})
	}

	if c.CloudProviderExternal {
		b.setFlag(offer{"--cloud-provider", "external", []string{"cluster", "externalCloudProvider", "enabled"}, reasonDefault})
	}

	b.setFlag(offer{"--node-ip", strings.Join(xslices.Map(b.nodeIPs(), netip.Addr.String), ","), nil, "the node's addresses"})

	if len(b.providers) > 0 {
		b.setProviderFlag("image-credential-provider-bin-dir", b.in.Profile.CredentialProviderBinDir,
			hostConfig("credentialProviderBinDir"), "set credentialProviderBinDir in HostConfig instead")
		b.setProviderFlag("image-credential-provider-config", CredentialProviderConfigPath,
			report.Kubelet("credentialProviderConfig"), "remove either this flag or machine.kubelet.credentialProviderConfig")
	}
}

// nodeIPs gives up the second address where a pair would stop the kubelet.
func (b *builder) nodeIPs() []netip.Addr {
	ips := b.in.NodeIPs
	if len(ips) < 2 || OverridesNodeIP(b.in.Config) || b.TakesTwoNodeIPs() {
		return ips
	}

	b.report.Warnf(report.SingleNodeIP, b.Flag("cloud-provider").Path,
		"kubelet %s takes only one node IP with this cloud provider, so it gets %s and not %s", b.Release, ips[0], ips[1]).
		Hintf("use kubelet 1.29 or later, with an external cloud provider")

	return ips[:1]
}

func (b *builder) setProviderFlag(name, value string, path []string, hint string) {
	if v := b.Flag(name); v.Set() && v.Text() != value {
		b.report.Errorf(report.Protected, v.Path, "Keelson sets this flag while a credential provider is configured").Hint = hint
	}

	delete(b.Flags, name)
	b.setFlag(offer{"--" + name, value, path, reasonAlways})
}
