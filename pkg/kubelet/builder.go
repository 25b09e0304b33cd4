package kubelet

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/rules"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// builder starts from the user's settings and adds the agent's.
type builder struct {
	setting.Settings

	in     Inputs
	report report.Report

	// config and origins are the mutable data behind Settings.Config.
	config    map[string]any
	origins   setting.Origins
	providers map[string]any
	// candidates holds every value that the agent had for a field or flag, used or not. Explain lists them.
	candidates []candidate
}

// candidate is a possible value for a setting.
type candidate struct {
	// key is a dotted config field, or a flag with its dashes.
	key   string
	value any
	// path is the machine config key that the value comes from, or nil.
	path   []string
	reason string
}

const (
	reasonAlways  = "always set by Keelson"
	reasonDefault = "Keelson's default"
)

// maxFindingsPerCode bounds the memory for a generated config in which every key is wrong.
const maxFindingsPerCode = 5000

func newBuilder(in Inputs) *builder {
	b := &builder{in: in, origins: setting.Origins{}, report: report.Report{Limit: maxFindingsPerCode}}
	b.Release = release.Of(in.Profile.KubeletVersion, in.Config.Image)
	b.config = shape.Config().Load(in.Config.ExtraConfig, report.Kubelet("extraConfig"), &b.report)
	b.Config = setting.Root(b.config, report.Kubelet("extraConfig"), b.origins)
	loadFlags(b)
	loadProviders(b)

	return b
}

func build(in Inputs) *builder {
	b := newBuilder(in)
	addProtectedFields(b)
	addDefaults(b)
	addFlags(b)

	// The rules check the labels and taints in extraArgs and extraConfig. The next two steps check machine.nodeLabels
	// and machine.nodeTaints as they add them.
	rules.Check(&b.report, b.Settings, setting.Root(b.providers, report.Kubelet("credentialProviderConfig"), nil))
	addTaints(b)
	addLabels(b)
	checkCgroupDriver(b)
	checkRelease(b)

	return b
}

func (b *builder) spec() k8s.KubeletSpecSpec {
	spec := k8s.KubeletSpecSpec{
		Image:       b.in.Config.Image,
		Config:      document(b.config),
		ExtraMounts: b.in.Config.ExtraMounts,
		Binary:      b.in.Profile.KubeletBinary,
		Version:     b.in.Profile.KubeletVersion,
		PinnedImage: b.in.Profile.KubeletImage,
		Awaits:      b.in.Profile.Awaits,
	}

	for _, name := range slices.Sorted(maps.Keys(b.Flags)) {
		for _, value := range b.Flags[name].Values {
			spec.Args = append(spec.Args, "--"+name+"="+value)
		}
	}

	if b.Flags["hostname-override"].Path == nil {
		spec.ExpectedNodename = b.in.Nodename
	}

	if len(b.providers) > 0 {
		spec.CredentialProviderConfig = document(b.providers)
	}

	return spec.DeepCopy()
}

// set writes a value into the config, and creates missing sections.
func (b *builder) set(c candidate) {
	keys := strings.Split(c.key, ".")
	section := b.config

	for i, key := range keys[:len(keys)-1] {
		if section[key] == nil {
			section[key] = map[string]any{}
			b.origins[strings.Join(keys[:i+1], ".")] = nil
		}

		inner, ok := section[key].(map[string]any)
		if !ok {
			return
		}

		section = inner
	}

	section[keys[len(keys)-1]] = c.value
	b.origins[c.key] = c.path
}

func loadProviders(b *builder) {
	b.providers = shape.Providers().Load(b.in.Config.CredentialProviderConfig, report.Kubelet("credentialProviderConfig"), &b.report)
	if len(b.providers) == 0 {
		return
	}

	header := map[string]any{"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
	if b.Release.Minor < 26 {
		header["apiVersion"] = "kubelet.config.k8s.io/v1beta1"
	}

	maps.Copy(header, b.providers)
	b.providers = header
}

func checkCgroupDriver(b *builder) {
	if v, runtime := b.Get("cgroupDriver"), b.in.Profile.CgroupDriver; v.Set() && runtime != "" && v.Text() != runtime {
		b.report.Warnf(report.DriverMismatch, v.Path, "the container runtime uses %s, and the kubelet must use the same cgroup driver", runtime).
			Hintf("remove it to use the runtime's driver")
	}
}

// checkRelease handles a kubelet outside the range of the tables. An older one gets a warning. For a newer one, errors
// about unknown names and values become warnings.
func checkRelease(b *builder) {
	if b.Release.Minor < release.Oldest {
		path := report.Kubelet("image")
		if b.in.Profile.KubeletBinary != "" || b.in.Config.Image == "" {
			path = hostConfig("kubeletBinary")
		}

		b.report.Warnf(report.UnsupportedVersion, path, "kubelet %s is older than Keelson's rules, which start at 1.%d", b.Release, release.Oldest)
	}

	if b.Release.Minor > release.Newest {
		for _, f := range b.report.Findings {
			if !f.Warning && slices.Contains([]string{report.UnknownKey, report.BadChoice, report.NeedsGate}, f.Code) {
				f.Warning = true
				f.Message += ", unless that has changed since 1." + strconv.Itoa(release.Newest)
			}
		}
	}
}

func hostConfig(key string) []string { return []string{"HostConfig", key} }
