package machineconfig

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	kubeletshape "github.com/keelson-project/keelson/pkg/internal/shape"
)

// A KubeletConfiguration is the kubelet's own config file, used as a patch. It does not become a document of the merged
// config: each field is merged into the setting that it stands for, and keeps its own name for messages.

const (
	kubeletKind    = "KubeletConfiguration"
	kubeletVersion = "kubelet.config.k8s.io/v1beta1"
	extraConfig    = "machine.kubelet.extraConfig"
)

// isKubeletConfiguration needs only one of kind and apiVersion, because examples often omit the other.
func isKubeletConfiguration(document *node) bool {
	kind := document.get("kind").value()

	return kind == kubeletKind || document.get("apiVersion").value() == kubeletVersion && kind != "CredentialProviderConfig"
}

// ownSetting returns the setting that Keelson has for a kubelet field, or "" if the field belongs in extraConfig.
func ownSetting(field string) string {
	return map[string]string{
		"clusterDNS":               "machine.kubelet.clusterDNS",
		"clusterDomain":            "cluster.network.dnsDomain",
		"seccompDefault":           "machine.kubelet.defaultRuntimeSeccompProfileEnabled",
		"staticPodPath":            "machine.kubelet.disableManifestsDirectory",
		"staticPodURL":             "HostConfig.staticPodListURL",
		"containerRuntimeEndpoint": "HostConfig.runtimeEndpoint",
		"resolvConf":               "HostConfig.resolvConf",
		"cgroupRoot":               "HostConfig.cgroupRoot",
		"systemCgroups":            "HostConfig.systemCgroups",
		"kubeletCgroups":           "HostConfig.kubeletCgroups",
	}[field]
}

func (p *patcher) applyKubeletConfiguration(document *node) {
	if !p.checkKubeletHeader(document) {
		return
	}

	p.recordFields(document, path{kubeletKind})
	// This is the one such zero whose meaning for the kubelet differs from Keelson's default.
	period := document.get("shutdownGracePeriod")
	if removeUnset(document, kubeletshape.Config()); period.isScalar() && document.get("shutdownGracePeriod") == nil {
		p.add(SeverityNote, codeNoEffect, period.position(), *period.links().written, "kubeadm writes a zero for an unset field, so this changes nothing",
			"to turn graceful shutdown off, set it to 0s under machine.kubelet.extraConfig")
	}

	document.removeChildren(func(field *node) bool {
		return field.key == "kind" || field.key == "apiVersion" || p.leaveToHost(field) || p.mergeOwnSetting(field)
	})

	if len(document.children()) > 0 {
		p.mergeSetting(extraConfig, document)
	}
}

func (p *patcher) checkKubeletHeader(document *node) bool {
	switch kind, version := document.get("kind"), document.get("apiVersion"); {
	case kind != nil && kind.value() != kubeletKind:
		p.fail(codeUnknownKind, kind.position(), nil, "unknown kind "+quote(kind.text), "write "+kubeletKind)
	case version != nil && version.value() != kubeletVersion:
		p.fail(codeBadValue, version.position(), path{kubeletKind, "apiVersion"}, quote(version.text)+" is not allowed here", "use "+kubeletVersion)
	case hasMainSettings(document):
		p.failJoinedDocuments(cmp.Or(kind, version).position())
	default:
		return true
	}

	return false
}

// recordFields notes the key path that each value has in its own file.
func (p *patcher) recordFields(n *node, at path) {
	n.edit().written = &at
	p.fields[n.position()], p.fields[n.keyAt.position()] = at, at
	delete(p.fields, Position{})

	for i, child := range n.children() {
		p.recordFields(child, at.child(n, i))
	}
}

// renameFields gives each problem in a KubeletConfiguration the key path that it has there.
func (p *patcher) renameFields() {
	for i, problem := range p.problems {
		if field := p.fields[problem.Position]; field != nil && problem.Field != "" {
			p.problems[i].Field = field.String()
		}
	}
}

// removeUnset removes what a Go program such as kubeadm writes for the fields that were not set. Other zeros, such as
// "readOnlyPort: 0", were written on purpose, and override earlier layers.
func removeUnset(section *node, s *kubeletshape.Shape) {
	section.removeChildren(func(n *node) bool {
		field := s.Fields[n.key]
		if field == nil || field.KeepsZero {
			return false
		}

		switch field.Kind {
		case kubeletshape.Section:
			removeUnset(n, field)

			return n.kind == kindMap && len(n.children()) == 0
		case kubeletshape.Duration, kubeletshape.Interval, kubeletshape.Quantity:
			duration, err := time.ParseDuration(n.value())

			return err == nil && duration == 0
		default:
			return n.key == "verbosity" && n.value() == "0" || n.key == "containerRuntimeEndpoint" && n.kind == kindText && n.text == ""
		}
	})
}

// leaveToHost reports a value that describes the host that the file was written on, and that Keelson detects on each host.
func (p *patcher) leaveToHost(field *node) bool {
	isFile := func(name string) bool { return kubeletshape.SamePath(field.value(), name) }

	switch on, isBool := field.boolean(); {
	case field.key == "resolvConf" && (isFile("/etc/resolv.conf") || isFile("/run/systemd/resolve/resolv.conf")):
		p.add(SeverityNote, codeNoEffect, field.position(), *field.links().written,
			"Keelson chooses between /etc/resolv.conf and systemd-resolved's file on each host", "to always use this one, set resolvConf in HostConfig")
	case field.key == "protectKernelDefaults" && isBool && !on:
		p.add(SeverityNote, codeNoEffect, field.position(), *field.links().written,
			"Keelson sets the kernel's tunables itself, unless the host is a container", `to leave them to the kubelet, set "mode: container" in HostConfig`)
	default:
		return false
	}

	return true
}

// mergeOwnSetting merges a field into the setting that Keelson has for it, and reports whether it did.
func (p *patcher) mergeOwnSetting(field *node) bool {
	target := ownSetting(field.key)

	switch {
	case target == "":
		return false
	case field.key == "clusterDNS" || field.key == "clusterDomain":
		// An earlier value in extraConfig would override the setting.
		if p.valueOf(extraConfig).get(field.key) != nil {
			return false
		}
	case field.key == "staticPodPath":
		// Any other directory stays in extraConfig, where it is refused as a protected field.
		if field.kind != kindText || field.text != "" && !kubeletshape.SamePath(field.text, "/etc/kubernetes/manifests") {
			return false
		}

		field.kind, field.text = kindBool, strconv.FormatBool(field.text == "")
	case field.key == "containerRuntimeEndpoint":
		// Another spelling of the same socket must not restart the kubelet.
		if current := cmp.Or(p.valueOf(target).value(), "unix:///run/containerd/containerd.sock"); kubeletshape.SamePath(field.value(), current) {
			field.text = current
		}
	}

	p.mergeSetting(target, field)

	return true
}

// mergeSetting merges a value as the kubelet merges a drop-in file: maps by key, and lists as a whole.
func (p *patcher) mergeSetting(dotted string, value *node) {
	dropIn := &shape{form: formMap, listsReplaced: true}
	dropIn.item = dropIn

	kind, keys := p.placeOf(dotted)
	value.key = keys[len(keys)-1]

	// A parent of the wrong type gets its own error later.
	if parent := p.section(kind, keys[:len(keys)-1]); parent.is(kindMap) {
		p.mergeChild(parent, value, dropIn, slices.Concat(rootPath(kind), keys))
	}
}

// placeOf returns the document and key path where the config has a setting so far. The default is the main document.
func (p *patcher) placeOf(dotted string) (kind string, keys path) {
	if key, ok := strings.CutPrefix(dotted, "HostConfig."); ok {
		return "HostConfig", path{key}
	}

	for _, kind := range []string{"KubeletConfig", "KubeNetworkConfig"} {
		for _, field := range documentShapes()[kind].fields {
			if field.alias == dotted && !p.documents.get(idOf(kind), field.key).isEmpty() {
				return kind, path{field.key}
			}
		}
	}

	return "", parsePath(dotted)
}

func (p *patcher) valueOf(dotted string) *node {
	kind, keys := p.placeOf(dotted)

	return p.documents.get(idOf(kind)).get(keys...)
}

// idOf returns the identity of a document that has no name.
func idOf(kind string) string {
	if kind == "" {
		return mainDocument
	}

	return kind + "/"
}

// section returns the value at a key path, and creates the document and maps that are missing.
func (p *patcher) section(kind string, keys path) *node {
	n := p.documents

	for _, key := range slices.Concat(path{idOf(kind)}, keys) {
		if n.is(kindMap) && n.get(key) == nil {
			n.put(&node{kind: kindMap, key: key})
		}

		n = n.own(key)
	}

	if document := p.documents.get(idOf(kind)); kind != "" && document.get("kind") == nil {
		document.put(&node{kind: kindText, key: "apiVersion", text: documentShapes()[kind].child("apiVersion").enum[0]})
		document.put(&node{kind: kindText, key: "kind", text: kind})
	}

	return n
}

// moveSettingsTo prepares for a document that has its own spelling of a setting. A KubeletConfiguration uses neither
// spelling, so what only such files have set moves from the main document to that one.
func (p *patcher) moveSettingsTo(document *node, kind string) {
	for _, given := range document.all() {
		field := documentShapes()[kind].child(given.key)
		if field == nil || field.alias == "" {
			continue
		}

		keys := parsePath(field.alias)
		if value := p.documents.get(mainDocument).get(keys...); value.onlyFromKubeletConfigurations() {
			moved := value.shallowCopy()
			moved.key = field.key
			p.section("", keys[:len(keys)-1]).remove(value.key)
			p.section(kind, nil).put(moved)
		}
	}
}

func (n *node) onlyFromKubeletConfigurations() bool {
	return n != nil && n.links().written != nil && (n.links().merged == nil || n.links().merged.onlyFromKubeletConfigurations())
}
