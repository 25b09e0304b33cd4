package kubelet

import (
	"fmt"

	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Effective returns the settings that a kubelet runs with for a spec. Flags override the config file, which overrides
// the kubelet defaults that Keelson knows.
func Effective(spec k8s.KubeletSpecSpec) (*v1beta1.KubeletConfiguration, error) {
	if err := spec.Config.Decode(new(map[string]any)); err != nil {
		return nil, fmt.Errorf("read the spec's config: %w", err)
	}

	given := settingsOf(spec)
	fields := effectiveFields(given, shape.Config(), "")
	fields["featureGates"] = given.Gates()

	var effective v1beta1.KubeletConfiguration
	if err := document(fields).Decode(&effective); err != nil {
		return nil, fmt.Errorf("read the spec's settings: %w", err)
	}

	return &effective, nil
}

func effectiveFields(given setting.Settings, section *shape.Shape, prefix string) map[string]any {
	fields := map[string]any{}

	for name, field := range section.Fields {
		if field.Kind == shape.Section {
			if inner := effectiveFields(given, field, prefix+name+"."); len(inner) > 0 {
				fields[name] = inner
			}
		} else if value := given.Get(prefix + name); value.Set() {
			fields[name] = value.Raw
		}
	}

	return fields
}
