package vet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// sentinelError is the error that a kubelet exits with if it has found nothing else wrong.
const sentinelError = "cannot exit on lock file contention: no lock file specified"

// findingsOf interprets the kubelet's exit status and output.
func findingsOf(status int, output string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	message, found := logformat.FatalError(output)
	message = trimWrapping(message)

	switch {
	case status == 1 && message == sentinelError:
		return ignoredFields(output), nil
	case strings.Contains(message, missingKubeconfig+":"):
		return nil, errors.New("the kubelet did not exit after validation, and was stopped by the missing kubeconfig")
	case status == 0 || !found:
		return nil, fmt.Errorf("the kubelet reported no validation result: exit status %d after %.200q", status, maskSecrets(message, spec))
	}

	refusal := kubelet.Finding{Code: CodeRefused, Message: "the kubelet refuses this: " + strings.Join(strings.Fields(maskSecrets(message, spec)), " ")}

	// This error names no setting, and from 1.35 on it is caused by a default.
	if strings.Contains(message, "not run on a host using cgroup v1") {
		refusal.Hint = "boot the host with cgroup v2, or set failCgroupV1 to false in machine.kubelet.extraConfig"
		message = "failCgroupV1 --fail-cgroupv1"
	}

	refusal.Path = locate(message, in.Config)

	return append(ignoredFields(output), refusal), nil
}

// trimWrapping removes the text that says only where in the kubelet an error arose.
func trimWrapping(message string) string {
	wrapping := regexp.MustCompile(`^(?:failed to (?:run Kubelet|parse kubelet flag|construct kubelet dependencies|` +
		`validate kubelet flags|set feature gates from initial flags-based config): |` +
		`failed to (?:validate kubelet configuration|merge global and in-flight [^,]*), error: |` +
		`failed to load kubelet config file.*?failed to decode: (?:json: )?)|` +
		`invalid configuration: |, path: (?:&TypeMeta\{.*\}|` + configPath + `)$`)

	message = wrapping.ReplaceAllString(strings.TrimSpace(message), "")
	if strings.HasPrefix(message, "[") && strings.HasSuffix(message, "]") {
		message = message[1 : len(message)-1]
	}

	return strings.ReplaceAll(message, configPath, kubelet.ConfigPath)
}

func ignoredFields(output string) kubelet.Findings {
	var findings kubelet.Findings

	warn := func(message string, field ...string) {
		findings = append(findings, kubelet.Finding{
			Warning: true, Code: CodeIgnored, Path: append(kubeletPath("extraConfig"), field...), Message: message, Hint: "remove it, or use a newer kubelet",
		})
	}

	text, lenient := logformat.LoggedError(output, "Using lenient decoding as strict decoding failed")

	for _, match := range regexp.MustCompile(`unknown field "([^"]*)"`).FindAllStringSubmatch(text, -1) {
		warn("this kubelet does not know the field, and ignores it", strings.FieldsFunc(match[1], func(r rune) bool { return strings.ContainsRune(".[]", r) })...)
	}

	if lenient && findings == nil {
		warn("this kubelet ignores part of its config")
	}

	return findings
}

func kubeletPath(keys ...string) []string { return append([]string{"machine", "kubelet"}, keys...) }

// maskSecrets hides the secrets that a kubelet may have echoed.
func maskSecrets(text string, spec k8s.KubeletSpecSpec) string {
	secrets := secretsOf(spec)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })

	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); secret != "" {
			text = strings.NewReplacer(quoted[1:len(quoted)-1], mask.Hidden, secret, mask.Hidden).Replace(text)
		}
	}

	return mask.Credentials(text)
}

// secretsOf omits the credential providers' settings, because validation never gives the kubelet that file.
func secretsOf(spec k8s.KubeletSpecSpec) []string {
	var config struct {
		URL     any `json:"staticPodURL"`
		Headers any `json:"staticPodURLHeader"`
	}

	_ = spec.Config.Decode(&config)
	secrets := slices.Concat(stringsIn(config.URL), stringsIn(config.Headers))

	for name, values := range flags.Parse(spec.Args) {
		if name = flagName(name); strings.HasPrefix(name, "manifest-url") || strings.Contains(name, "password") || strings.HasSuffix(name, "-token") {
			// The kubelet may echo one item of a list. Masking a very short one would garble other words.
			items := slices.DeleteFunc(strings.Split(strings.Join(values, ","), ","), func(item string) bool { return len(item) < 4 })
			secrets = slices.Concat(secrets, values, items)
		}
	}

	return secrets
}

func stringsIn(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case map[string]any:
		for _, item := range value {
			all = append(all, stringsIn(item)...)
		}
	case []any:
		for _, item := range value {
			all = append(all, stringsIn(item)...)
		}
	}

	return all
}
