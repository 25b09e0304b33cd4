package kubelet

import (
	"encoding/json"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/host"
)

// protectedFields maps each field that is the agent's, whole, to what the user can do instead.
func protectedFields() map[string]string {
	const access = "remove it; the cluster's RBAC decides who may use the kubelet, unless machine.kubelet.skipNodeRegistration is set"

	return map[string]string{
		"apiVersion":               "remove it",
		"kind":                     "remove it",
		"port":                     "remove it; the kubelet always listens on 10250",
		"rotateCertificates":       "remove it; the client certificate is always renewed",
		"authentication":           access,
		"authorization":            access,
		"protectKernelDefaults":    "set mode in HostConfig instead",
		"staticPodPath":            "use machine.pods, or machine.kubelet.disableManifestsDirectory",
		"staticPodURL":             "set staticPodListURL in HostConfig instead",
		"resolvConf":               "set resolvConf in HostConfig instead",
		"cgroupRoot":               "set cgroupRoot in HostConfig instead",
		"systemCgroups":            "set systemCgroups in HostConfig instead",
		"kubeletCgroups":           "set kubeletCgroups in HostConfig instead",
		"containerRuntimeEndpoint": "set runtimeEndpoint in HostConfig instead",
		"seccompDefault":           "set machine.kubelet.defaultRuntimeSeccompProfileEnabled instead",
	}
}

// fixedFields returns the values of the protected fields. Those that stay unset are left out.
func (b *builder) fixedFields() []offer {
	c, profile := b.in.Config, b.in.Profile
	standalone := pathIf(c.SkipNodeRegistration, report.Kubelet("skipNodeRegistration"))
	container := profile.Mode == host.ModeContainer

	var offers []offer

	add := func(field string, value any, path []string) {
		// An empty resolvConf has a meaning of its own: no file.
		if value != "" || field == "resolvConf" {
			offers = append(offers, offer{key: field, value: value, path: path, reason: reasonAlways})
		}
	}

	add("apiVersion", "kubelet.config.k8s.io/v1beta1", nil)
	add("kind", "KubeletConfiguration", nil)
	add("port", json.Number("10250"), nil)
	add("rotateCertificates", true, nil)
	add("authentication.anonymous.enabled", false, nil)
	add("authentication.webhook.enabled", !c.SkipNodeRegistration, standalone)
	add("authentication.x509.clientCAFile", choose(c.SkipNodeRegistration && !c.HasClusterCA, "", ClientCAPath), nil)
	add("authorization.mode", choose(c.SkipNodeRegistration, "AlwaysAllow", "Webhook"), standalone)
	add("protectKernelDefaults", !container, pathIf(container, hostConfig("mode")))
	add("staticPodPath", choose(c.DisableManifestsDirectory, choose(c.HasStaticPods, PrivateManifestsDir, ""), ManifestsDir),
		pathIf(c.DisableManifestsDirectory, report.Kubelet("disableManifestsDirectory")))
	add("staticPodURL", profile.StaticPodListURL, hostConfig("staticPodListURL"))
	add("resolvConf", profile.ResolvConf, hostConfig("resolvConf"))
	add("cgroupRoot", profile.CgroupRoot, hostConfig("cgroupRoot"))
	add("systemCgroups", profile.SystemCgroups, hostConfig("systemCgroups"))
	add("kubeletCgroups", profile.KubeletCgroups, hostConfig("kubeletCgroups"))
	add("containerRuntimeEndpoint", profile.RuntimeEndpoint, hostConfig("runtimeEndpoint"))

	if c.DefaultRuntimeSeccompProfileEnabled {
		add("seccompDefault", true, report.Kubelet("defaultRuntimeSeccompProfileEnabled"))
	}

	return offers
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}

	return no
}

// protect refuses other values for the protected fields, and puts the agent's in their place.
func (b *builder) protect() {
	offers, hints := b.fixedFields(), protectedFields()

	fixed := map[string]any{}
	for _, o := range offers {
		fixed[o.key] = o.value
	}

	for field, hint := range hints {
		b.refuseChange(b.Config.Key(field), fixed, hint)
		delete(b.config, field)
	}

	for name := range b.Flags {
		field := setting.FieldOf(name)

		if top, _, _ := strings.Cut(field, "."); hints[top] != "" && !tunesCache(name) {
			v := b.Flag(name)
			v.Name = field

			if !b.refuseChange(v, fixed, hints[top]) && !v.Invalid() {
				delete(b.Flags, name)
			}
		}
	}

	for _, o := range offers {
		if o.key == "containerRuntimeEndpoint" && !b.Release.HasEndpointField() {
			o.key = "--container-runtime-endpoint"
			b.setFlag(o)

			continue
		}

		b.offers = append(b.offers, o)
		b.set(o)
	}
}

// tunesCache picks out the webhooks' cache lifetimes, whose flags stay free: they decide
// nobody's access.
func tunesCache(flag string) bool { return strings.HasSuffix(flag, "-ttl") }

// refuseChange reports each part of v that differs from the agent's, and whether there was any.
func (b *builder) refuseChange(v setting.Value, fixed map[string]any, hint string) (refused bool) {
	field := shape.Config().Field(v.Name)
	if field == nil || !v.Set() {
		return false
	}

	if field.Kind == shape.Section {
		for _, inner := range v.Entries() {
			refused = b.refuseChange(inner, fixed, hint) || refused
		}

		return refused
	}

	want, set := fixed[v.Name]
	if set && v.Raw == want || !set && setting.IsZero(v) {
		return false
	}

	b.report.Errorf(report.Protected, v.Path, "Keelson manages this setting, and it cannot be changed here").Hint = hint

	return true
}
