package vet

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// stop is what a kubelet ends on when it has found nothing else wrong.
const stop = "cannot exit on lock file contention: no lock file specified"

// outcome is how a probe ended.
type outcome struct {
	status int
	output string
}

func judge(o outcome, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	findings := ignoredFields(o.output)
	verdict, found := fatalError(o.output)
	verdict = tidy(verdict)

	switch {
	case o.status == 1 && verdict == stop:
		return findings, nil
	case strings.Contains(verdict, fusePath+":"):
		return nil, errors.New("it ran past the stop, and was halted by the missing kubeconfig")
	case o.status == 0 || !found:
		return nil, fmt.Errorf("it gave no verdict: exit status %d after %.200q", o.status, mask(verdict, spec))
	}

	return append(findings, refusal(verdict, in, spec)), nil
}

func refusal(verdict string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) kubelet.Finding {
	finding := kubelet.Finding{
		Code:    CodeRefused,
		Message: "the kubelet refuses this: " + strings.Join(strings.Fields(mask(verdict, spec)), " "),
	}

	// This verdict names no setting, and from 1.35 on a default brings it about.
	if strings.Contains(verdict, "not run on a host using cgroup v1") {
		finding.Hint = "boot the host with cgroup v2, or set failCgroupV1 to false in machine.kubelet.extraConfig"
		verdict = "failCgroupV1 --fail-cgroupv1"
	}

	finding.Path = blame(verdict, in.Config)

	return finding
}

// fatalError finds the error that ended a kubelet, which need not be its last line.
// Failing that, it returns the last line.
func fatalError(output string) (text string, found bool) {
	if text, found = loggedError(output, "command failed"); found {
		return text, true
	}

	// A panic, klog's fatal line, or cobra's own report.
	if match := regexp.MustCompile(`(?m)^(?:panic: |F\d{4} [^\]]*\] |Error: )(.*)`).FindStringSubmatch(output); match != nil {
		return match[1], true
	}

	output = strings.TrimSpace(output)

	return output[strings.LastIndex(output, "\n")+1:], false
}

// loggedError returns the err of the last log entry with the given message, in either format.
func loggedError(output, message string) (string, bool) {
	lines := strings.Split(output, "\n")

	for i, line := range slices.Backward(lines) {
		var entry struct {
			Msg string `json:"msg"`
			Err string `json:"err"`
		}

		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == message {
			return entry.Err, true
		}

		_, value, ok := strings.Cut(line, `"`+message+`" err=`)
		if !ok {
			continue
		}

		if quoted, err := strconv.QuotedPrefix(value); err == nil {
			text, _ := strconv.Unquote(quoted)

			return text, true
		}

		// klog puts a value of several lines between < and >.
		block, _, _ := strings.Cut(strings.Join(lines[i+1:], "\n"), "\n >")

		return block, true
	}

	return "", false
}

// tidy drops the wrapping that says only where in the kubelet an error arose.
func tidy(verdict string) string {
	noise := regexp.MustCompile(`^(?:failed to (?:run Kubelet|parse kubelet flag|construct kubelet dependencies|` +
		`validate kubelet flags|set feature gates from initial flags-based config): |` +
		`failed to (?:validate kubelet configuration|merge global and in-flight [^,]*), error: |` +
		`failed to load kubelet config file.*?failed to decode: (?:json: )?)|` +
		`invalid configuration: |, path: (?:&TypeMeta\{.*\}|` + configPath + `)$`)

	verdict = noise.ReplaceAllString(strings.TrimSpace(verdict), "")
	if strings.HasPrefix(verdict, "[") && strings.HasSuffix(verdict, "]") {
		verdict = verdict[1 : len(verdict)-1]
	}

	return strings.ReplaceAll(verdict, configPath, kubelet.ConfigPath)
}

func ignoredFields(output string) kubelet.Findings {
	text, lenient := loggedError(output, "Using lenient decoding as strict decoding failed")
	if !lenient {
		return nil
	}

	warning := kubelet.Finding{
		Warning: true,
		Code:    CodeIgnored,
		Path:    kubeletPath("extraConfig"),
		Message: "this kubelet does not know the field, and ignores it",
		Hint:    "remove it, or use a newer kubelet",
	}

	var findings kubelet.Findings

	for _, match := range regexp.MustCompile(`unknown field "([^"]*)"`).FindAllStringSubmatch(text, -1) {
		finding := warning
		finding.Path = append(kubeletPath("extraConfig"), strings.FieldsFunc(match[1], func(r rune) bool {
			return r == '.' || r == '[' || r == ']'
		})...)
		findings = append(findings, finding)
	}

	if findings == nil {
		warning.Message = "this kubelet ignores a part of its config"

		return kubelet.Findings{warning}
	}

	return findings
}

func kubeletPath(keys ...string) []string {
	return append([]string{"machine", "kubelet"}, keys...)
}
