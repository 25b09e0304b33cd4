package diagnosis

import (
	"regexp"
	"sync"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/runtime"
)

// camelCase is the form of a Node condition's reason. A hosted controller can publish any text as its code.
var camelCase = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,63}$`) })

// codeOf returns the code of a controller that is not ready: its own, or else a general one for its state.
func codeOf(status *runtime.ControllerStatus) string {
	spec := status.TypedSpec()
	if camelCase().MatchString(spec.Reason) {
		return spec.Reason
	}

	ifWaiting, ifFailed := reason.ControllerWaiting, reason.ControllerFailed

	switch status.Metadata().ID() {
	case applyLoop:
		ifWaiting, ifFailed = reason.ChangePending, reason.ChangeFailed
	case kubelet:
		ifWaiting, ifFailed = reason.KubeletWaiting, reason.KubeletFailed
	case nodeIP:
		ifWaiting = reason.NoNodeAddress
	}

	switch spec.State {
	case runtime.ControllerWaiting:
		return string(ifWaiting)
	case runtime.ControllerInvalid:
		return string(reason.ConfigInvalid)
	default:
		return string(ifFailed)
	}
}

// codeOfCheck returns the code of a failed host check: that of its finding, or else one for the whole check.
func codeOfCheck(c *host.HostCheck) string {
	if code := c.TypedSpec().Reason; code != "" {
		return code
	}

	switch c.Metadata().ID() {
	case "cri":
		return string(reason.RuntimeUnavailable)
	case "cni", "cri-network":
		return string(reason.NetworkNotReady)
	case "swap":
		return string(reason.SwapEnabled)
	default:
		return string(reason.HostCheckFailed)
	}
}

// fixFor has the remedies that controllers' messages do not include.
func fixFor(code reason.Code) string {
	return map[reason.Code]string{
		reason.KubeletFailed:        "correct that error; `keelson logs` has the details, and `keelson service restart` tries again at once",
		reason.KubeletOOMKilled:     "raise that cgroup's memory limit, or free memory on the host; `journalctl -k` has the kernel's report",
		reason.KubeletUnhealthy:     "run `keelson service restart`, or wait for the agent to restart it; `keelson logs` may show why it hangs",
		reason.NoNodeAddress:        "give the host its address back, or change machine.kubelet.nodeIP.validSubnets",
		reason.CertificateExpired:   "run `keelson join` with a new token, or put one in cluster.token and run `keelson apply`; if that date is not in the past, set the clock instead",
		reason.APIServerUnreachable: "run `keelson doctor` to test the name, route and certificate of the API server; pods keep running",
		reason.ApplyLoopStuck:       "look for a hung mount under the config directory, the state directory or the kubelet binary; then run `systemctl restart keelson`, or wait for the watchdog",
		reason.ConfigInvalid:        "correct the config, and run `keelson apply`",
	}[code]
}
