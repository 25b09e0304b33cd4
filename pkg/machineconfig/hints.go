package machineconfig

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/pkg/internal/spell"
)

func didYouMean(typed, meant string) string {
	if strings.EqualFold(typed, meant) {
		return fmt.Sprintf("letter case matters: did you mean %q?", meant)
	}

	return fmt.Sprintf("did you mean %q?", meant)
}

// homes maps each key that is read to the place that it most likely belongs in.
var homes = sync.OnceValue(func() map[string]string {
	homes := map[string]string{}

	for field := range reflect.TypeFor[kubeletconfig.KubeletConfiguration]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		homes[name] = "under machine.kubelet.extraConfig"
	}

	for _, field := range hostShape().fields {
		homes[field.key] = "in a HostConfig document"
	}

	// Deeper settings first, so that the shallowest one of a name wins.
	var visit func(s *shape, at path)

	visit = func(s *shape, at path) {
		for _, field := range s.fields {
			visit(field, at.with(field.key))
		}

		for _, field := range s.fields {
			if homes[field.key] = "under " + at.String(); len(at) == 0 {
				homes[field.key] = "at the top of the main document"
			}
		}
	}

	visit(documentShapes()[""], nil)
	delete(homes, "")

	return homes
})

// isOurs reports whether a key among Talos's other settings has surely been indented too far.
func isOurs(key string) bool {
	return slices.Contains([]string{"kubelet", "extraConfig", "extraArgs", "nodeIP", "nodeLabels", "nodeAnnotations", "nodeTaints", "pods"}, key)
}

// homeOfKey says where a key that is unknown in s belongs.
func homeOfKey(key string, s *shape) string {
	switch {
	case homes()[key] != "":
		return key + " belongs " + homes()[key]
	case s == nil:
		return "check the indentation"
	case strings.ContainsAny(key, ":=."):
		return `nest one key inside the other, with ": " after each`
	}

	var read []string

	for _, field := range s.fields {
		if field.form != formUnused {
			read = append(read, field.key)
		}
	}

	return "the keys here are " + strings.Join(read, ", ")
}

// nearKind returns the kind of which this is a misspelling.
func nearKind(kind string) (string, bool) {
	// Talos has a KubeAPIServerConfig, two letters from KubeAPIServerCAConfig.
	if documentShapes()[kind] != nil || kind == "KubeAPIServerConfig" {
		return "", false
	}

	kinds := slices.Collect(maps.Keys(documentShapes()))
	stem := func(kind string) string {
		return strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(kind), "kube"), "config")
	}

	if i := slices.IndexFunc(kinds, func(known string) bool { return known != "" && stem(known) == stem(kind) }); i >= 0 {
		return kinds[i], true
	}

	meant, ok := spell.Closest(kind, kinds)

	return meant, ok && spell.Distance(kind, meant) <= 2
}

func isKubernetesObject(kind, apiVersion string) bool {
	return kind == "KubeletConfiguration" || apiVersion == "v1" || strings.Contains(apiVersion, "/") && apiVersion != keelsonVersion
}

func homeOfObject(kind string) string {
	switch kind {
	case "KubeletConfiguration":
		return "put its fields under machine.kubelet.extraConfig"
	case "CredentialProviderConfig":
		return "put it under machine.kubelet.credentialProviderConfig"
	case "Pod":
		return "for a static pod, list it under machine.pods"
	default:
		return "apply it with kubectl, or put it in cluster.inlineManifests"
	}
}
