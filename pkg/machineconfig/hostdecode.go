package machineconfig

import (
	"cmp"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

// hostSettings reads the main document before the others, so that those win.
func (d decoder) hostSettings() HostSettings {
	if !preparesHost(d.documents) {
		return HostSettings{}
	}

	files, fragments := d.files()
	allowed := parseValues(d, d.at("HostConfig.allowFromCluster").items(), func(text string) (string, error) { return text, nil })

	return HostSettings{
		Sysctls:             d.namedValues("machine.sysctls", "SysctlConfig", "params", parseSysctlKey, parseKernelValue),
		Sysfs:               d.namedValues("machine.sysfs", "SysfsConfig", "params", parseSysfsKey, parseKernelValue),
		Env:                 d.namedValues("machine.env", "EnvironmentConfig", "variables", parseEnvName, parseEnvValue),
		Modules:             byName(decodeEach(d, d.entries("machine.kernel.modules", "KernelModuleConfig"), d.module), last),
		HostEntries:         byName(decodeEach(d, d.entries("machine.network.extraHostEntries", "StaticHostConfig"), d.hostEntry), allHostnames),
		TrustedRoots:        byName(decodeEach(d, d.ofKind("TrustedRootsConfig"), d.trustedRoots), last),
		SeccompProfiles:     byName(decodeEach(d, d.at("machine.seccompProfiles").items(), d.seccompProfile), last),
		ContainerdFragments: byName(append(fragments, decodeEach(d, d.ofKind("CRICustomizationConfig"), d.fragment)...), last),
		Files:               files,
		Mirrors:             byName(decodeEach(d, d.entries("machine.registries.mirrors", "RegistryMirrorConfig"), d.mirror), last),
		Registries:          d.registries(),
		AllowFromCluster:    slices.Compact(slices.Sorted(slices.Values(allowed))),
	}
}

// entries returns the items of a setting in the main document, and then the documents that are its other spelling.
func (d decoder) entries(dotted, kind string) []setting {
	return append(d.at(dotted).items(), d.ofKind(kind)...)
}

// decodeEach omits the entries that have an error. Past the limit of problems, errors are not counted, so it omits all.
func decodeEach[T any](d decoder, entries []setting, decode func(setting) T) (valid []T) {
	for _, entry := range entries {
		before := d.errors
		if item := decode(entry); d.errors == before && before <= maxProblems && !entry.hasInvalid() {
			valid = append(valid, item)
		}
	}

	return valid
}

func (n *node) hasInvalid() bool {
	return n.invalid || slices.ContainsFunc(n.children(), (*node).hasInvalid)
}

func (s HostSetting) name() string    { return s.Name }
func (m RegistryMirror) name() string { return m.Name }
func (r Registry) name() string       { return r.Name }

// byName combines the items that have the same name, and sorts the results.
func byName[T interface{ name() string }](items []T, combine func([]T) T) []T {
	groups := map[string][]T{}
	for _, item := range items {
		groups[item.name()] = append(groups[item.name()], item)
	}

	return xslices.Map(slices.Sorted(maps.Keys(groups)), func(name string) T { return combine(groups[name]) })
}

func last[T any](items []T) T { return items[len(items)-1] }

// parseKey parses the key of a map's entry.
func (d decoder) parseKey(entry setting, parse func(string) (string, error)) string {
	name, err := parse(entry.key)
	if err != nil {
		d.fail(codeBadValue, entry.keyAt.position(), entry.keyPath, "this is not a valid name", err.Error())
	}

	return name
}

func (d decoder) namedValues(dotted, kind, key string, parseName, parse func(string) (string, error)) []HostSetting {
	entries := d.at(dotted).items()
	for _, document := range d.ofKind(kind) {
		entries = append(entries, document.child(key).items()...)
	}

	return byName(decodeEach(d, entries, func(entry setting) HostSetting {
		d.warnOfVariable(entry)

		value, err := parse(entry.text)
		if err != nil {
			d.fail(codeBadValue, entry.position(), entry.keyPath, "the value is not valid", err.Error())
		}

		return HostSetting{d.parseKey(entry, parseName), value, entry.keys()}
	}), last)
}

var variable = regexp.MustCompile(`^\$\{\w+\}$`)

// warnOfVariable is for text that may contain "${", but is unlikely to be only ${NAME}.
func (d decoder) warnOfVariable(given setting) {
	if variable.MatchString(given.verbatim()) {
		d.add(SeverityWarning, codeTemplate, given.position(), given.keyPath, "the value looks like a template, and is used as it is written", hintTemplate)
	}
}

func (d decoder) module(entry setting) HostSetting {
	parameters := parseValues(d, entry.child("parameters").items(), parseModuleParameter)

	return HostSetting{parseRequired(d, entry, "name", parseModuleName), strings.Join(parameters, " "), entry.keys()}
}

func (d decoder) hostEntry(entry setting) HostSetting {
	address := parseRequired(d, entry, entry.spelled("ip", "name"), parseAddress)
	hostnames := d.required(entry, entry.spelled("aliases", "hostnames")).items()

	return HostSetting{address.String(), strings.Join(xslices.Map(hostnames, func(hostname setting) string {
		return parseNonEmpty(d, hostname, parseHostname)
	}), " "), entry.keys()}
}

// allHostnames keeps the order, because the first name of an address is its canonical one.
func allHostnames(entries []HostSetting) HostSetting {
	var hostnames []string
	for _, entry := range entries {
		hostnames = append(hostnames, strings.Fields(entry.Value)...)
	}

	combined := last(entries)
	combined.Value = strings.Join(xslices.Deduplicate(hostnames, strings.ToLower), " ")

	return combined
}

func (d decoder) trustedRoots(document setting) HostSetting {
	return HostSetting{parseRequired(d, document, "name", parseFileName), parseRequired(d, document, "certificates", parseCertificates), document.keys()}
}

func (d decoder) seccompProfile(entry setting) HostSetting {
	return HostSetting{parseRequired(d, entry, "name", parseRelativePath), string(d.required(entry, "value").document()), entry.keys()}
}

func (d decoder) fragment(document setting) HostSetting {
	content := d.required(document, "content")

	return HostSetting{parseRequired(d, document, "name", parseFileName), content.verbatim(), content.keys()}
}

// fragmentPath matches the files that Talos merges into containerd's config, and captures the base name.
var fragmentPath = regexp.MustCompile(`^/etc/cri/conf\.d/([^/]*\.part)$|^/var/cri/conf\.d/([^/]*\.toml)$`)

func (d decoder) files() (files []HostFile, fragments []HostSetting) {
	for _, file := range byName(decodeEach(d, d.at("machine.files").items(), d.file), combineWrites) {
		if match := fragmentPath.FindStringSubmatch(file.Name); match == nil {
			files = append(files, file)
		} else if file.Value != "" {
			fragments = append(fragments, HostSetting{match[1] + match[2], file.Value, file.Keys})
		}
	}

	return byName(append(files, decodeEach(d, d.ofKind("EtcFileConfig"), d.etcFile)...), last), fragments
}

func (d decoder) file(entry setting) HostFile {
	return HostFile{
		HostSetting: HostSetting{parseRequired(d, entry, "path", parseFilePath), entry.get("content").verbatim(), entry.keys()},
		Mode:        d.fileMode(entry.child("permissions")),
		Append:      entry.get("op").value() == "append",
	}
}

func (d decoder) etcFile(document setting) HostFile {
	return HostFile{
		HostSetting: HostSetting{"/etc/" + parseRequired(d, document, "name", parseRelativePath), document.get("contents").verbatim(), document.keys()},
		Mode:        cmp.Or(d.fileMode(document.child("mode")), 0o644),
	}
}

func (d decoder) fileMode(given setting) fs.FileMode {
	mode, ok := given.count()
	// These four are common modes in octal, and unheard of in decimal.
	if ok && (mode > 0o777 || slices.Contains([]string{"400", "440", "444", "500"}, given.text)) {
		d.fail(codeBadValue, given.position(), given.keyPath, quote(given.text)+" is not valid", `write up to 0o777, such as 0o644; without "0o" the number is decimal`)
	}

	return fs.FileMode(mode)
}

// combineWrites returns the result of several writes to one file. Each append starts on a new line.
func combineWrites(writes []HostFile) HostFile {
	for i, write := range slices.Backward(writes) {
		if !write.Append {
			writes = writes[i:]

			break
		}
	}

	var content strings.Builder

	file := writes[0]

	for _, write := range writes {
		if content.Len() > 0 && !strings.HasSuffix(content.String(), "\n") {
			content.WriteString("\n")
		}

		content.WriteString(write.Value)
		file.Value, file.Mode, file.Keys = content.String(), cmp.Or(write.Mode, file.Mode), write.Keys
	}

	return file
}
