package launch

import (
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Usage is how much is left of what an eviction signal watches.
type Usage struct{ Available, Capacity int64 }

// Crosses reports whether the kubelet would evict pods under this threshold.
func (u Usage) Crosses(threshold string) bool { return u.Available < Threshold(threshold, u.Capacity) }

// Threshold turns an eviction threshold into an amount. It is 0 for one that is switched off.
func Threshold(text string, capacity int64) int64 {
	if number, isShare := strings.CutSuffix(text, "%"); isShare && text != "100%" {
		percent, _ := strconv.ParseFloat(number, 64)

		return int64(float64(capacity) * percent / 100)
	}

	amount, _ := resource.ParseQuantity(text)

	return amount.Value()
}

func (l *Launch) mergeDefaultThresholds() error {
	if merge := l.Settings.MergeDefaultEvictionSettings; merge == nil || !*merge || l.HasFlag("eviction-hard") {
		return nil
	}

	defaults, err := kubelet.Effective(k8s.KubeletSpecSpec{Version: l.Spec.Version, Image: l.Spec.Image})
	if err == nil {
		maps.Copy(defaults.EvictionHard, l.Settings.EvictionHard)
		l.Settings.EvictionHard = defaults.EvictionHard
	}

	return err
}
