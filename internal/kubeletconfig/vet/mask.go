package vet

import (
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/resources/k8s"
)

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
