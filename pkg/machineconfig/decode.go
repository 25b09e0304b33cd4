package machineconfig

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-project/keelson/resources/k8s"
)

// decoder reads checked settings into a Config. A value of the wrong type is treated as absent.
type decoder struct {
	*reporter
	view
}

func (d decoder) config() *Config {
	config := &Config{Kubelet: d.kubelet(), Node: d.node(), Cluster: d.cluster(), Host: decodeHost(d), StaticPods: d.staticPods(), Checks: d.checks()}
	config.HostSettings = d.hostSettings()

	if image := d.at("machine.kubelet.image"); config.Host.KubeletBinary != "" && config.Kubelet.Image != "" {
		d.add(SeverityWarning, codeImageIgnored, image.position(), image.keyPath, "the image is not run, because HostConfig.kubeletBinary is set", "remove one of the two")
	}

	return config
}

func (d decoder) kubelet() Kubelet {
	k := Kubelet{
		Image:                               parseValue(d, d.at("machine.kubelet.image"), parseImage),
		ClusterDNS:                          xslices.Map(parseValues(d, d.at("machine.kubelet.clusterDNS").items(), parseAddress), netip.Addr.String),
		ExtraArgs:                           mapOfEntries(d.at("machine.kubelet.extraArgs"), decodeArg),
		ExtraConfig:                         d.at("machine.kubelet.extraConfig").document(),
		ExtraMounts:                         xslices.Map(d.at("machine.kubelet.extraMounts").items(), d.mount),
		CredentialProviderConfig:            d.at("machine.kubelet.credentialProviderConfig").document(),
		DefaultRuntimeSeccompProfileEnabled: d.isOn("machine.kubelet.defaultRuntimeSeccompProfileEnabled"),
		DisableManifestsDirectory:           len(d.ofKind("KubeletConfig")) > 0,
		DiskQuotaSupport:                    d.isOn("machine.features.diskQuotaSupport"),
	}

	if value, set := d.at("machine.kubelet.disableManifestsDirectory").boolean(); set {
		k.DisableManifestsDirectory = value
	}

	return k
}

func decodeArg(arg setting) []string {
	if arg.isScalar() {
		return []string{arg.text}
	}

	return arg.texts()
}

func (d decoder) mount(mount setting) k8s.Mount {
	return k8s.Mount{
		Source:      d.required(mount, "source").value(),
		Destination: parseValue(d, d.required(mount, "destination"), parseAbsolutePath),
		Type:        mount.get("type").value(),
		Options:     mount.child("options").texts(),
		UIDMappings: xslices.Map(mount.child("uidMappings").items(), decodeIDMapping),
		GIDMappings: xslices.Map(mount.child("gidMappings").items(), decodeIDMapping),
	}
}

func decodeIDMapping(item setting) (m k8s.IDMapping) {
	m.ContainerID, _ = item.get("containerID").count()
	m.HostID, _ = item.get("hostID").count()
	m.Size, _ = item.get("size").count()

	return m
}

func (d decoder) node() Node {
	textOf := func(s setting) string { return s.text }
	n := Node{
		ControlPlane:     slices.Contains([]string{"controlplane", "init"}, d.at("machine.type").value()),
		Hostname:         d.at("machine.network.hostname").value(),
		RegisterWithFQDN: d.isOn("machine.kubelet.registerWithFQDN"),
		SkipRegistration: d.isOn("machine.kubelet.skipNodeRegistration"),
		ValidSubnets:     parseValues(d, d.at("machine.kubelet.nodeIP.validSubnets").items(), parseSubnetFilter),
		VIPs:             d.vips(),
		Labels:           mapOfEntries(d.at("machine.nodeLabels"), textOf),
		Annotations:      mapOfEntries(d.at("machine.nodeAnnotations"), textOf),
	}

	for annotation := range d.at("machine.nodeAnnotations").each {
		if len(validation.IsQualifiedName(strings.ToLower(annotation.key))) > 0 {
			d.fail(codeBadValue, annotation.keyAt.position(), annotation.keyPath, "this is not a valid annotation key", "write a name such as example.com/rack")
		}
	}

	for taint := range d.at("machine.nodeTaints").each {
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
		vips := childOfEach(append(link.child("vlans").items(), link), "vip")
		given = append(given, childOfEach(vips, "ip")...)
	}

	documents := slices.Concat(d.ofKind("Layer2VIPConfig"), d.ofKind("HCloudVIPConfig"))

	return parseValues(d, append(given, childOfEach(documents, "name")...), parseAddress)
}

func childOfEach(parents []setting, key string) []setting {
	return xslices.Map(parents, func(parent setting) setting { return parent.child(key) })
}

func (d decoder) cluster() Cluster {
	c := Cluster{
		Endpoint:              parseValue(d, d.at("cluster.controlPlane.endpoint"), parseEndpoint),
		CA:                    d.caBundle(),
		Token:                 parseValue(d, d.at("cluster.token"), parseToken),
		DNSDomain:             cmp.Or(parseValue(d, d.at("cluster.network.dnsDomain"), parseDomain), "cluster.local"),
		PodSubnets:            d.subnets("cluster.network.podSubnets", parseSubnet, "10.244.0.0/16"),
		ServiceSubnets:        d.subnets("cluster.network.serviceSubnets", parseServiceSubnet, "10.96.0.0/12"),
		ExternalCloudProvider: d.isOn("cluster.externalCloudProvider.enabled"),
	}

	port := parseValue(d, d.at("machine.features.kubePrism.port"), parsePort)
	if d.isOn("machine.features.kubePrism.enabled") || len(d.ofKind("KubePrismConfig")) > 0 {
		c.KubePrismPort = cmp.Or(port, 7445)
	}

	for _, manifest := range d.at("cluster.inlineManifests").items() {
		c.InlineManifests = append(c.InlineManifests, InlineManifest{d.required(manifest, "name").value(), manifest.get("contents").value()})
	}

	for _, manifest := range d.ofKind("KubeInlineManifestConfig") {
		c.InlineManifests = append(c.InlineManifests, InlineManifest{d.required(manifest, "name").value(), manifest.get("manifest").value()})
	}

	return c
}

func (d decoder) caBundle() string {
	main, other := d.at("cluster.acceptedCAs"), d.at("KubeAPIServerCAConfig.acceptedCAs")
	if !main.isEmpty() && !other.isEmpty() {
		reportTwoSpellings(d.reporter, other, main)
	}

	given := slices.Concat([]setting{d.at("cluster.ca.crt")}, childOfEach(main.items(), "crt"), other.items())

	return strings.Join(parseValues(d, given, parseCertificates), "")
}

func (d decoder) subnets(dotted string, parse func(string) (netip.Prefix, error), fallback string) []netip.Prefix {
	if subnets := parseValues(d, d.at(dotted).items(), parse); len(subnets) > 0 {
		return subnets
	}

	return []netip.Prefix{netip.MustParsePrefix(fallback)}
}

func (d decoder) isOn(dotted string) bool { return d.at(dotted).isTrue() }

// required returns a map's child, and reports an error if it is missing.
func (d decoder) required(parent setting, key string) setting {
	child := parent.child(key)
	if child.node == nil || !child.invalid && child.isEmpty() {
		d.fail(codeMissing, parent.position(), parent.keyPath, key+" is missing", "add it")
	}

	return child
}

// parseValue parses an optional scalar. The parser's error becomes the problem's hint.
func parseValue[T any](d decoder, s setting, parse func(string) (T, error)) T {
	var value T

	if s.value() == "" {
		return value
	}

	return parseNonEmpty(d, s, parse)
}

// parseRequired parses a map's child, and reports an error if it is missing or blank.
func parseRequired[T any](d decoder, parent setting, key string, parse func(string) (T, error)) T {
	var value T

	if child := d.required(parent, key); child.verbatim() != "" {
		value = parseNonEmpty(d, child, parse)
	}

	return value
}

// parseNonEmpty is like parseValue, but also passes an empty text to the parser, which has to reject it.
func parseNonEmpty[T any](d decoder, s setting, parse func(string) (T, error)) T {
	var value T

	result, err := parse(s.value())
	if err == nil {
		return result
	}

	message := quote(s.text) + " is not valid"
	if unsafeToQuote(s.keyPath, s.text) {
		message = "the value is not valid"
	}

	d.fail(codeBadValue, s.position(), s.keyPath, message, err.Error())

	return value
}

// parseValues parses several scalars, and omits those that are unset or invalid.
func parseValues[T comparable](d decoder, items []setting, parse func(string) (T, error)) []T {
	var zero T

	values := xslices.Map(items, func(item setting) T { return parseValue(d, item, parse) })

	return xslices.Filter(values, func(value T) bool { return value != zero })
}

func (s setting) texts() []string {
	return xslices.Map(s.items(), func(item setting) string { return item.text })
}

func (s setting) document() k8s.Document {
	if !s.is(kindMap) || s.isEmpty() {
		return ""
	}

	return s.json()
}
