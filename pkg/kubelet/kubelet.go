// Package kubelet builds the kubelet's config file and flags from a machine config, and reports
// the settings that the kubelet would reject or ignore. It does no I/O.
//
// The validation rules are listed in internal/rules/rules.go, and documented in docs/kubelet.md.
package kubelet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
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

// Build returns the spec and the findings, ordered by path, up to 5,000 for each code. If they include errors, the spec
// must not replace one that works. It still has the agent's values for all protected settings.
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

// Effective returns the settings that a kubelet runs with for a spec. Flags override the config file, which overrides
// the kubelet defaults that Keelson knows.
func Effective(spec k8s.KubeletSpecSpec) (*v1beta1.KubeletConfiguration, error) {
	if err := spec.Config.Decode(new(map[string]any)); err != nil {
		return nil, fmt.Errorf("read the spec's config: %w", err)
	}

	given := settingsOf(spec)
	fields := effectiveFields(given, shape.Config(), "")
	fields["featureGates"] = given.Gates()

	var effective v1beta1.KubeletConfiguration
	if err := document(fields).Decode(&effective); err != nil {
		return nil, fmt.Errorf("read the spec's settings: %w", err)
	}

	return &effective, nil
}

func effectiveFields(given setting.Settings, section *shape.Shape, prefix string) map[string]any {
	fields := map[string]any{}

	for name, field := range section.Fields {
		if field.Kind == shape.Section {
			if inner := effectiveFields(given, field, prefix+name+"."); len(inner) > 0 {
				fields[name] = inner
			}
		} else if value := given.Get(prefix + name); value.Set() {
			fields[name] = value.Raw
		}
	}

	return fields
}

// decoded returns a document's object. A spec's documents are always objects, or empty.
func decoded(doc k8s.Document) map[string]any {
	var tree map[string]any

	_ = doc.Decode(&tree)

	return tree
}

func settingsOf(spec k8s.KubeletSpecSpec) setting.Settings {
	given := map[string]setting.Flag{}
	for name, values := range flags.Parse(spec.Args) {
		given[name] = setting.Flag{Values: values}
	}

	return setting.Settings{Release: release.Of(spec.Version, spec.Image), Config: setting.Root(decoded(spec.Config), nil, nil), Flags: given}
}

// Finding is an error or warning about the settings. It never contains a secret.
type Finding struct {
	// Warning is false if the kubelet would fail to start, and true if it would ignore or override the setting.
	Warning bool
	// Code names the kind of finding, such as "unknown-key". It is stable across releases.
	Code string
	// Path is the key path in the main document of the machine config, with decimal list indexes. An example is
	// machine, kubelet, extraConfig, maxPods.
	Path []string
	// Message says what is wrong, without repeating the path.
	Message string
	// Hint says how to fix the problem, unless that is clear from the message.
	Hint string
}

// Findings is a list of errors and warnings.
type Findings []Finding

// Err returns the errors, one per line, or nil if there are none.
func (fs Findings) Err() error { return report.Err(fs.lines(false)) }

// Warnings returns one line for each warning, as "path: message; hint".
func (fs Findings) Warnings() []string { return fs.lines(true) }

func (fs Findings) lines(warning bool) []string {
	return xslices.Map(xslices.Filter(fs, func(f Finding) bool { return f.Warning == warning }), func(f Finding) string {
		path := strings.Join(f.Path, ".")
		if strings.ContainsFunc(path, unicode.IsControl) {
			path = strconv.Quote(path)
		}

		return report.Line("", path, f.Message, f.Hint)
	})
}

func findingsOf(r *report.Report) Findings {
	findings := xslices.Map(r.Findings, func(f *report.Finding) Finding { return Finding(*f) })

	order := func(a, b Finding) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	}
	slices.SortStableFunc(findings, order)

	return slices.CompactFunc(findings, func(a, b Finding) bool { return order(a, b) == 0 })
}
