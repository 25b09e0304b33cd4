package machineconfig

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-project/keelson/resources/k8s"
)

// decoder reads checked settings into a Config. Values of the wrong shape read as absent.
type decoder struct {
	*reporter
	settings
}

func (d decoder) config() *Config {
	config := &Config{Kubelet: d.kubelet(), Node: d.node(), Cluster: d.cluster(), Host: d.host(), StaticPods: d.staticPods(), view: d.settings}

	if image := d.at("machine.kubelet.image"); config.Host.KubeletBinary != "" && config.Kubelet.Image != "" {
		d.add(SeverityWarning, codeImageIgnored, image.position(), image.spelt, "the image is not run, because HostConfig.kubeletBinary is set", "remove one of the two")
	}

	return config
}

func (d decoder) kubelet() Kubelet {
	k := Kubelet{
		Image:                               parsed(d, d.at("machine.kubelet.image"), parseImage),
		ClusterDNS:                          parsedItems(d, d.at("machine.kubelet.clusterDNS"), validAs(parseAddress)),
		ExtraConfig:                         d.at("machine.kubelet.extraConfig").document(),
		CredentialProviderConfig:            d.at("machine.kubelet.credentialProviderConfig").document(),
		DefaultRuntimeSeccompProfileEnabled: d.isOn("machine.kubelet.defaultRuntimeSeccompProfileEnabled"),
		DisableManifestsDirectory:           len(d.ofKind("KubeletConfig")) > 0,
		DiskQuotaSupport:                    d.isOn("machine.features.diskQuotaSupport"),
	}

	if value, set := d.at("machine.kubelet.disableManifestsDirectory").boolean(); set {
		k.DisableManifestsDirectory = value
	}

	k.ExtraArgs = entries(d.at("machine.kubelet.extraArgs"), func(arg setting) []string {
		if arg.isScalar() {
			return []string{arg.text}
		}

		return arg.texts()
	})

	for _, mount := range d.at("machine.kubelet.extraMounts").items() {
		k.ExtraMounts = append(k.ExtraMounts, k8s.Mount{
			Source:      d.required(mount, "source"),
			Destination: parsed(d, d.present(mount, "destination"), parseAbsolutePath),
			Type:        mount.get("type").value(),
			Options:     mount.child("options").texts(),
			UIDMappings: idMappings(mount.child("uidMappings")),
			GIDMappings: idMappings(mount.child("gidMappings")),
		})
	}

	return k
}

func idMappings(list setting) []k8s.IDMapping {
	var mappings []k8s.IDMapping

	for _, item := range list.items() {
		var m k8s.IDMapping

		m.ContainerID, _ = item.get("containerID").count()
		m.HostID, _ = item.get("hostID").count()
		m.Size, _ = item.get("size").count()
		mappings = append(mappings, m)
	}

	return mappings
}

func (d decoder) node() Node {
	asTyped := func(s setting) string { return s.text }
	n := Node{
		ControlPlane:     slices.Contains([]string{"controlplane", "init"}, d.at("machine.type").value()),
		Hostname:         d.at("machine.network.hostname").value(),
		RegisterWithFQDN: d.isOn("machine.kubelet.registerWithFQDN"),
		SkipRegistration: d.isOn("machine.kubelet.skipNodeRegistration"),
		ValidSubnets:     parsedItems(d, d.at("machine.kubelet.nodeIP.validSubnets"), parseSubnetFilter),
		VIPs:             d.vips(),
		Labels:           entries(d.at("machine.nodeLabels"), asTyped),
		Annotations:      entries(d.at("machine.nodeAnnotations"), asTyped),
	}

	for _, annotation := range d.at("machine.nodeAnnotations").items() {
		if len(validation.IsQualifiedName(strings.ToLower(annotation.key))) > 0 {
			d.fail(codeBadValue, annotation.keyAt.position(), annotation.spelt, "this is not valid as an annotation's key", "write a name such as example.com/rack")
		}
	}

	for _, taint := range d.at("machine.nodeTaints").items() {
		value, effect, both := strings.Cut(taint.value(), ":")
		if !both {
			value, effect = "", value
		}

		n.Taints = append(n.Taints, k8s.Taint{Key: taint.key, Value: value, Effect: effect})
	}

	slices.SortFunc(n.Taints, func(a, b k8s.Taint) int { return cmp.Compare(a.Key, b.Key) })

	return n
}

func (d decoder) vips() []netip.Addr {
	var given []setting

	for _, link := range d.at("machine.network.interfaces").items() {
		for _, holder := range append(link.child("vlans").items(), link) {
			given = append(given, holder.child("vip").child("ip"))
		}
	}

	for _, document := range slices.Concat(d.ofKind("Layer2VIPConfig"), d.ofKind("HCloudVIPConfig")) {
		given = append(given, document.child("name"))
	}

	var vips []netip.Addr

	for _, s := range given {
		if vip := parsed(d, s, parseAddress); vip.IsValid() {
			vips = append(vips, vip)
		}
	}

	return vips
}

func (d decoder) cluster() Cluster {
	c := Cluster{
		Endpoint:              parsed(d, d.at("cluster.controlPlane.endpoint"), parseEndpoint),
		CA:                    d.authorities(),
		Token:                 parsed(d, d.at("cluster.token"), parseToken),
		DNSDomain:             cmp.Or(parsed(d, d.at("cluster.network.dnsDomain"), parseDomain), "cluster.local"),
		PodSubnets:            d.subnets("cluster.network.podSubnets", parseSubnet, "10.244.0.0/16"),
		ServiceSubnets:        d.subnets("cluster.network.serviceSubnets", parseServiceSubnet, "10.96.0.0/12"),
		ExternalCloudProvider: d.isOn("cluster.externalCloudProvider.enabled"),
	}

	port := parsed(d, d.at("machine.features.kubePrism.port"), parsePort)
	if d.isOn("machine.features.kubePrism.enabled") || len(d.ofKind("KubePrismConfig")) > 0 {
		c.KubePrismPort = cmp.Or(port, 7445)
	}

	for _, manifest := range d.at("cluster.inlineManifests").items() {
		c.InlineManifests = append(c.InlineManifests, InlineManifest{d.required(manifest, "name"), manifest.get("contents").value()})
	}

	for _, manifest := range d.ofKind("KubeInlineManifestConfig") {
		c.InlineManifests = append(c.InlineManifests, InlineManifest{d.required(manifest, "name"), manifest.get("manifest").value()})
	}

	return c
}

func (d decoder) authorities() string {
	given := []setting{d.at("cluster.ca.crt")}

	for _, accepted := range d.at("cluster.acceptedCAs").items() {
		given = append(given, accepted.child("crt"))
	}

	main, other := d.at("cluster.acceptedCAs"), d.at("KubeAPIServerCAConfig.acceptedCAs")
	if !main.isEmpty() && !other.isEmpty() {
		d.twoSpellings(other, main)
	}

	var bundle strings.Builder
	for _, s := range append(given, other.items()...) {
		bundle.WriteString(parsed(d, s, parseCertificates))
	}

	return bundle.String()
}

func (d decoder) subnets(dotted string, parse func(string) (netip.Prefix, error), fallback string) []netip.Prefix {
	if subnets := parsedItems(d, d.at(dotted), parse); len(subnets) > 0 {
		return subnets
	}

	return []netip.Prefix{netip.MustParsePrefix(fallback)}
}

func (d decoder) host() Host {
	absolute := func(key string) string { return parsed(d, d.at("HostConfig."+key), parseAbsolutePath) }
	h := Host{
		KubeletBinary:            absolute("kubeletBinary"),
		RuntimeEndpoint:          cmp.Or(parsed(d, d.at("HostConfig.runtimeEndpoint"), parseSocket), "unix:///run/containerd/containerd.sock"),
		Mode:                     cmp.Or(d.at("HostConfig.mode").value(), "auto"),
		CgroupRoot:               cmp.Or(absolute("cgroupRoot"), "/"),
		SystemCgroups:            absolute("systemCgroups"),
		KubeletCgroups:           absolute("kubeletCgroups"),
		StaticPodListURL:         parsed(d, d.at("HostConfig.staticPodListURL"), parseWebURL),
		CredentialProviderBinDir: cmp.Or(absolute("credentialProviderBinDir"), "/usr/local/lib/kubelet/credentialproviders"),
		Probation:                10 * time.Second,
		ClusterPatches:           d.isOn("HostConfig.clusterPatches"),
	}

	if d.at("HostConfig.resolvConf").isScalar() {
		h.ResolvConf = new(absolute("resolvConf"))
	}

	if probation := d.at("HostConfig.probation"); probation.value() != "" {
		h.Probation = parsed(d, probation, parseDuration)
	}

	return h
}

func (d decoder) isOn(dotted string) bool {
	value, _ := d.at(dotted).boolean()

	return value
}

// present returns a map's child, and reports it if it is missing.
func (d decoder) present(parent setting, key string) setting {
	child := parent.child(key)
	if child.node == nil || !child.invalid && child.isEmpty() {
		d.fail(codeMissing, parent.position(), parent.spelt, key+" is missing", "add it")
	}

	return child
}

func (d decoder) required(parent setting, key string) string { return d.present(parent, key).value() }

// parsed reads a scalar that need not be set. A parser's error is the remedy.
func parsed[T any](d decoder, s setting, parse func(string) (T, error)) T {
	var value T

	if s.value() == "" {
		return value
	}

	result, err := parse(s.value())
	if err == nil {
		return result
	}

	message := quote(s.text) + " is not valid"
	if unsafeToQuote(s.spelt, s.text) {
		message = "the value is not valid"
	}

	d.fail(codeBadValue, s.position(), s.spelt, message, err.Error())

	return value
}

func parsedItems[T comparable](d decoder, list setting, parse func(string) (T, error)) []T {
	var (
		values []T
		zero   T
	)

	for _, item := range list.items() {
		if value := parsed(d, item, parse); value != zero {
			values = append(values, value)
		}
	}

	return values
}

func entries[T any](m setting, read func(setting) T) map[string]T {
	items := m.items()
	if len(items) == 0 {
		return nil
	}

	values := make(map[string]T, len(items))
	for _, item := range items {
		values[item.key] = read(item)
	}

	return values
}

func (s setting) texts() []string {
	var texts []string
	for _, item := range s.items() {
		texts = append(texts, item.text)
	}

	return texts
}

func (s setting) document() k8s.Document {
	if !s.is(kindMap) || s.isEmpty() {
		return ""
	}

	return toDocument(s.plainData())
}
