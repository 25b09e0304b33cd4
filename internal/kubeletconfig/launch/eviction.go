package launch

import (
	"maps"

	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Usage is the available and total amount of the resource behind an eviction signal.
type Usage = admission.Usage

func (l *Launch) mergeDefaultThresholds() error {
	if !ptr.Deref(l.Settings.MergeDefaultEvictionSettings, false) || l.HasFlag("eviction-hard") {
		return nil
	}

	defaults, err := kubelet.Effective(k8s.KubeletSpecSpec{Version: l.Spec.Version, Image: l.Spec.Image})
	if err == nil {
		maps.Copy(defaults.EvictionHard, l.Settings.EvictionHard)
		l.Settings.EvictionHard = defaults.EvictionHard
	}

	return err
}
