package setting

import (
	"strings"
	"sync"

	"github.com/siderolabs/gen/maps"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
)

// FieldOf returns the dotted config field that a flag sets, or "".
func FieldOf(flag string) string { return fields()[flag] }

// FlagOf returns the flag that sets a dotted config field, or "".
func FlagOf(field string) string { return flags()[field] }

// FieldNamedLike returns the top-level field that has a flag's name in camel case, or "".
// The flag need not exist.
func FieldNamedLike(flag string) string {
	return fieldsByLowerName()[strings.ReplaceAll(flag, "-", "")]
}

var fieldsByLowerName = sync.OnceValue(func() map[string]string {
	return maps.Map(shape.Config().Fields, func(field string, _ *shape.Shape) (string, string) { return strings.ToLower(field), field })
})

var flags = sync.OnceValue(func() map[string]string {
	return maps.Map(fields(), func(flag, field string) (string, string) { return field, flag })
})

// fields maps flags to fields. Most flags are named like their field, so only the exceptions are listed.
var fields = sync.OnceValue(func() map[string]string {
	all := map[string]string{
		"anonymous-auth":                               "authentication.anonymous.enabled",
		"authentication-token-webhook":                 "authentication.webhook.enabled",
		"authentication-token-webhook-cache-ttl":       "authentication.webhook.cacheTTL",
		"authorization-mode":                           "authorization.mode",
		"authorization-webhook-cache-authorized-ttl":   "authorization.webhook.cacheAuthorizedTTL",
		"authorization-webhook-cache-unauthorized-ttl": "authorization.webhook.cacheUnauthorizedTTL",
		"client-ca-file":                               "authentication.x509.clientCAFile",
		"contention-profiling":                         "enableContentionProfiling",
		"event-qps":                                    "eventRecordQPS",
		"image-gc-high-threshold":                      "imageGCHighThresholdPercent",
		"image-gc-low-threshold":                       "imageGCLowThresholdPercent",
		"kube-api-content-type":                        "contentType",
		"log-flush-frequency":                          "logging.flushFrequency",
		"log-json-info-buffer-size":                    "logging.options.json.infoBufferSize",
		"log-json-split-stream":                        "logging.options.json.splitStream",
		"log-text-info-buffer-size":                    "logging.options.text.infoBufferSize",
		"log-text-split-stream":                        "logging.options.text.splitStream",
		"logging-format":                               "logging.format",
		"manifest-url":                                 "staticPodURL",
		"manifest-url-header":                          "staticPodURLHeader",
		"minimum-image-ttl-duration":                   "imageMinimumGCAge",
		"pod-manifest-path":                            "staticPodPath",
		"pod-max-pids":                                 "podPidsLimit",
		"registry-qps":                                 "registryPullQPS",
		"reserved-cpus":                                "reservedSystemCPUs",
		"rotate-server-certificates":                   "serverTLSBootstrap",
		"v":                                            "logging.verbosity",
		"vmodule":                                      "logging.vmodule",
	}

	for flag := range release.AllNames(release.Flag) {
		if field := FieldNamedLike(flag); field != "" {
			all[flag] = field
		}
	}

	return all
})
