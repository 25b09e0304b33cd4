package doctor

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"github.com/siderolabs/gen/xslices"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/platform/sysctl"
)

// mismatch is a tunable that does not have the required value.
type mismatch struct {
	sysctl.Tunable

	current  string
	writable bool
}

func readMismatches(h hostFS, required []sysctl.Tunable) ([]mismatch, error) {
	var mismatches []mismatch

	for _, t := range required {
		if current, err := h.read(t.Path()); err != nil {
			return nil, err
		} else if current != t.Value {
			mismatches = append(mismatches, mismatch{t, current, h.writable(t.Path())})
		}
	}

	return mismatches, nil
}

// describe returns the current values as text, and the arguments for `sysctl -w` that correct them.
func describe(mismatches []mismatch) (state, arguments string) {
	states := xslices.Map(mismatches, func(m mismatch) string { return m.Name + " is " + m.current + ", not " + m.Value })
	assignments := xslices.Map(mismatches, func(m mismatch) string { return m.Name + "=" + m.Value })

	return strings.Join(states, "; "), strings.Join(assignments, " ")
}

func checkTunables(c *checker) findings {
	mismatches, err := readMismatches(c.host, sysctl.All())
	if err != nil {
		return unknown(err)
	}

	return evaluateTunables(c.Settings, mismatches, os.Geteuid() == 0)
}

func evaluateTunables(settings *v1beta1.KubeletConfiguration, mismatches []mismatch, isRoot bool) findings {
	switch state, arguments := describe(mismatches); {
	case len(mismatches) == 0:
		return ok("all have the values that the kubelet requires")
	case !slices.ContainsFunc(mismatches, func(m mismatch) bool { return !m.writable }):
		return ok("these will be set when the kubelet starts: %s", state)
	case !isRoot:
		return skipped("only root can check whether these can be set: %s", state).fix(runAsRoot)
	case !settings.ProtectKernelDefaults && settings.FeatureGates["KubeletInUserNamespace"]:
		return warning("the kubelet tolerates these values only in a user namespace: %s", state).fix("run `sysctl -w %s` outside this container", arguments)
	default:
		return failed("some of these are read-only here, and cannot be set: %s", state).
			fix("run `sysctl -w %s` where /proc/sys is writable, such as outside this container", arguments)
	}
}

// checkIPForwarding assumes that pods have the same IP families as the node.
func checkIPForwarding(c *checker) findings {
	var required []sysctl.Tunable

	addresses := c.NodeIPs()
	if len(addresses) == 0 || slices.ContainsFunc(addresses, netip.Addr.Is4) {
		required = append(required, sysctl.Tunable{Name: "net.ipv4.ip_forward", Value: "1"})
	}

	if slices.ContainsFunc(addresses, netip.Addr.Is6) {
		required = append(required, sysctl.Tunable{Name: "net.ipv6.conf.all.forwarding", Value: "1"})
	}

	mismatches, err := readMismatches(c.host, required)
	if err != nil {
		return unknown(err)
	}

	// Any value other than 0 enables forwarding.
	if state, arguments := describe(xslices.Filter(mismatches, func(m mismatch) bool { return m.current == "0" })); state != "" {
		return failed("pods cannot reach other hosts: %s", state).fix("run `sysctl -w %s`, and add the setting to a file in /etc/sysctl.d", arguments)
	}

	return ok("the kernel forwards packets")
}

func checkSwap(c *checker) findings {
	swaps, err := readProc(c.host, procfs.FS.Swaps)
	devices := strings.Join(xslices.Map(swaps, func(swap *procfs.Swap) string { return swap.Filename }), " ")

	switch {
	case err != nil && !isNotExist(err): // a kernel built without swap has no /proc/swaps
		return unknown(err)
	case devices == "":
		return ok("swap is off")
	case ptr.Deref(c.Settings.FailSwapOn, false):
		return blocking(c.Key("fail-swap-on", "failSwapOn"), "swap is on at %s, and the kubelet does not start with swap while failSwapOn is true", devices).
			fix("set failSwapOn to false, or run `swapoff %s` and remove it from /etc/fstab", devices)
	default:
		return ok("swap is on at %s, which is allowed because failSwapOn is false", devices)
	}
}
