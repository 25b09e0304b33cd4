package launch

import (
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Usage is the available and total amount of the resource behind an eviction signal.
type Usage struct{ Available, Capacity int64 }

// Crosses reports whether the kubelet would evict pods under this threshold.
func (u Usage) Crosses(threshold string) bool { return u.Available < Threshold(threshold, u.Capacity) }

// Threshold converts an eviction threshold to an amount. It returns 0 for a disabled one, such as "100%".
func Threshold(text string, capacity int64) int64 {
	if number, isPercentage := strings.CutSuffix(text, "%"); isPercentage && text != "100%" {
		percent, _ := strconv.ParseFloat(number, 64)

		return int64(float64(capacity) * percent / 100)
	}

	amount, _ := resource.ParseQuantity(text)

	return amount.Value()
}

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
