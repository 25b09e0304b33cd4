package machineconfig

import (
	"cmp"
	"sync"
)

// preparedShapes is documentShapes with the host settings. It applies only with prepareHost, because earlier releases
// accepted anything in those places. The merge never uses it: a later patch may still change prepareHost.
var preparedShapes = sync.OnceValue(func() shapes {
	all := newShapes()

	sysctls := func(key string) *shape { return mapOf(key, "Kernel parameters under /proc/sys.", text("", "")) }
	sysfs := func(key string) *shape { return mapOf(key, "Kernel attributes under /sys.", text("", "")) }
	env := func(key string) *shape {
		return mapOf(key, "Environment variables for containerd and the kubelet.", text("", "").allowTemplates())
	}
	content := func(key string) *shape { return text(key, "The text, as it is written.").allowTemplates() }
	module := func(key string) *shape {
		return object(key, text("name", "A kernel module to load."), texts("parameters", "Each is name=value."))
	}
	overridePath := boolean("overridePath", "The URL has the path of the API, so /v2 is not added.")
	skipFallback := boolean("skipFallback", "Never pulls from the registry itself.")
	registry := text("name", "A host, with an optional port.")

	machine := all[""].child("machine")
	machine.set(sysctls("sysctls"), sysfs("sysfs"), env("env"),
		object("kernel", list("modules", "Kernel modules to load.", module(""))),
		object("registries",
			mapOf("mirrors", `Mirrors, by registry or "*".`, object("", texts("endpoints", "URLs, tried in order."), overridePath, skipFallback)),
			mapOf("config", "Credentials and TLS settings, by host.", object("", authShape("auth"), tlsShape("tls", "crt")))),
		list("files", "Files to write.", object("",
			text("path", "An absolute path."), text("op", "Default: create, which also overwrites.", "create", "overwrite", "append"),
			content("content"), count("permissions", "Such as 0o644."))),
		list("seccompProfiles", "Seccomp profiles for pods.", object("", text("name", "The profile's file name."), free("value", "The profile."))))
	machine.child("network").set(list("extraHostEntries", "Entries for /etc/hosts.", object("", text("ip", ""), texts("aliases", ""))))

	all.add(
		object("SysctlConfig", sysctls("params")),
		object("SysfsConfig", sysfs("params")),
		object("EnvironmentConfig", env("variables")),
		module("KernelModuleConfig"),
		object("RegistryMirrorConfig", text("name", `A registry, or "*".`), skipFallback,
			list("endpoints", "Mirrors, tried in order.", object("", text("url", ""), overridePath))),
		authShape("RegistryAuthConfig").set(registry),
		tlsShape("RegistryTLSConfig", "cert").set(registry),
		object("StaticHostConfig", text("name", "An IP address."), texts("hostnames", "Its names in /etc/hosts.")),
		object("TrustedRootsConfig", documentName(), text("certificates", "CAs for the host to trust, in PEM.")),
		object("EtcFileConfig", text("name", "A path relative to /etc."), content("contents"), count("mode", "Default: 0o644.")),
		object("CRICustomizationConfig", documentName(), text("content", "Settings for containerd, in TOML.").allowTemplates()),
	)

	return all
})

func authShape(key string) *shape {
	return object(key, text("username", ""), text("password", "").allowTemplates(), text("auth", "Base64 of username:password."), text("identityToken", ""))
}

func tlsShape(key, certificateKey string) *shape {
	const format = "PEM, or base64 of PEM."

	return object(key, text("ca", format), object("clientIdentity", text(certificateKey, format), text("key", format)),
		boolean("insecureSkipVerify", "Accepts any certificate from the registry."))
}

// skip reports a Talos setting or document that is not read.
func (c *checker) skip(n *node, at path) {
	name := withoutIndexes(at).String()
	warn := func(code, message, hint string) {
		for _, where := range n.placesWithValues() {
			c.add(SeverityWarning, code, where, at, message, hint)
		}
	}

	switch prepared, remedy := preparedShapes().at(at), unsupportedRemedy(name); {
	case n.hasValue() && remedy != "":
		warn(codeHostUnsupported, "Keelson never applies this host setting", remedy)
	case n.hasValue() && prepared != nil && prepared.form != formUnused:
		warn(codeHostIgnored, "this host setting is ignored", `to apply it, set "prepareHost: true" in HostConfig`)
	default:
		c.unused = append(c.unused, name)
	}
}

// placesWithValues returns one position for each layer that gives a part of a setting: its key or kind there, if it has one.
func (n *node) placesWithValues() (places []Position) {
	heads := map[*string]Position{}

	for version := n; version != nil; version = version.links().merged {
		if version.keyAt.file != nil {
			heads[version.at.file] = version.keyAt.position()
		} else {
			heads[version.at.file] = cmp.Or(version.get("kind"), version).position()
		}
	}

	seen := map[*string]bool{}

	n.values(func(value *node) bool {
		if file := value.at.file; !seen[file] {
			seen[file], places = true, append(places, cmp.Or(heads[file], value.position()))
		}

		return true
	})

	return places
}

// unsupportedRemedy says what to do instead of a host setting that is never applied. It is "" for other settings.
func unsupportedRemedy(name string) string {
	switch name {
	case "machine.udev", "UdevRulesConfig":
		return "put the rules in a file under /etc/udev/rules.d, and run `udevadm control --reload`"
	case "machine.baseRuntimeSpecOverrides", "CRIBaseRuntimeSpecConfig":
		return "put a complete OCI spec in a file, and name it as base_runtime_spec in containerd's config"
	default:
		return ""
	}
}

// values yields the non-empty scalars at any depth, other than a document's apiVersion and kind. It returns false once
// yield has.
func (n *node) values(yield func(*node) bool) bool {
	if n.isScalar() && n.text != "" {
		return yield(n)
	}

	for _, child := range n.all() {
		if child.key != "apiVersion" && child.key != "kind" && !child.values(yield) {
			return false
		}
	}

	return true
}

func (n *node) hasValue() bool { return !n.values(func(*node) bool { return false }) }
