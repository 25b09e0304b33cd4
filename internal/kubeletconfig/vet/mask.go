package vet

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/resources/k8s"
)

// mask hides the secrets that a kubelet may have echoed.
func mask(text string, spec k8s.KubeletSpecSpec) string {
	secrets := secretsOf(spec)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })

	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); secret != "" {
			text = strings.NewReplacer(quoted[1:len(quoted)-1], "***", secret, "***").Replace(text)
		}
	}

	return regexp.MustCompile(`[^\s"/:]+:[^\s"/][^\s"]*@`).ReplaceAllString(text, "***@")
}

// secretsOf leaves out the credential providers, whose file the probe never gives the kubelet.
func secretsOf(spec k8s.KubeletSpecSpec) []string {
	var config struct {
		URL     any `json:"staticPodURL"`
		Headers any `json:"staticPodURLHeader"`
	}

	_ = spec.Config.Decode(&config)
	secrets := slices.Concat(stringsIn(config.URL), stringsIn(config.Headers))

	for _, arg := range spec.Args {
		name, value, _ := strings.Cut(arg, "=")
		name = flagName(name)

		if strings.HasPrefix(name, "--manifest-url") || strings.Contains(name, "password") || strings.HasSuffix(name, "-token") {
			// The kubelet may echo one item of a list. Masking a very short one would garble other words.
			items := slices.DeleteFunc(strings.Split(value, ","), func(item string) bool { return len(item) < 4 })
			secrets = append(append(secrets, value), items...)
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
