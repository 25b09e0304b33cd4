package setting

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-project/keelson/pkg/internal/shape"
)

// AllowsTwoNodeIPs reports whether the cloud provider in use allows a dual-stack --node-ip.
func (s Settings) AllowsTwoNodeIPs() bool {
	provider := s.Flag("cloud-provider").Text()

	return provider == "" || provider == "external" && s.Release.Minor >= 27 && !s.GateOff("CloudDualStackNodeIPs")
}

// HardThreshold returns the effective hard eviction threshold for a signal, if there is one.
func (s Settings) HardThreshold(signal string) Value {
	v := s.Get("evictionHard").Key(signal)
	if v.Raw == nil && s.Get("mergeDefaultEvictionSettings").Bool() && !s.Flag("eviction-hard").Set() {
		return Value{Name: "evictionHard", Raw: s.Release.Default("evictionHard")}.Key(signal)
	}

	return v
}

// Reserved returns how much of a resource is reserved: the sum of kubeReserved and systemReserved, unless
// reservedSystemCPUs replaces them.
func (s Settings) Reserved(name string) resource.Quantity {
	if count, ok := CountCPUs(s.Get("reservedSystemCPUs").Text()); ok && name == "cpu" {
		return *resource.NewQuantity(count, resource.DecimalSI)
	}

	sum, _ := shape.ParseQuantity(s.Get("kubeReserved").Key(name).Text())
	system, _ := shape.ParseQuantity(s.Get("systemReserved").Key(name).Text())
	sum.Add(system)

	return sum
}

// TextLogSetting returns a setting that requires the text log format, if one is in use.
func (s Settings) TextLogSetting() Value {
	if v := s.Get("logging.vmodule"); !v.Empty() {
		return v
	}

	// Kubelet 1.25 still has klog's flags. These are their defaults.
	for flag := range strings.FieldsSeq(`add-dir-header=false alsologtostderr=false log-backtrace-at= log-dir= log-file=
		log-file-max-size=1800 logtostderr=true one-output=false skip-headers=false skip-log-headers=false stderrthreshold=2`) {
		name, defaultValue, _ := strings.Cut(flag, "=")
		if values := s.Flags[name].Values; values != nil && values[len(values)-1] != defaultValue {
			return s.Flag(name)
		}
	}

	return Value{}
}

// CountCPUs returns the size of a list such as "0-1,4", counting repeats. The kubelet's own parser expands each range,
// and a typo could make that billions of CPUs.
func CountCPUs(text string) (count int64, ok bool) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}

		first, badFirst := strconv.ParseInt(from, 10, 17)
		last, badLast := strconv.ParseInt(to, 10, 17)

		if badFirst != nil || badLast != nil || first > last {
			return 0, false
		}

		count += last - first + 1
	}

	return count, true
}
