package diagnosis

import (
	"regexp"
	"slices"
	"sync"

	"github.com/keelson-project/keelson/internal/base/reason"
)

// link says that a problem from one source explains a problem from another. Two unrelated things
// can be wrong at once, so most links also have a condition.
type link struct {
	cause, effect     string
	ifCause, ifEffect condition
}

type condition func(*problem) bool

// links lists the more likely cause of an effect first. It has no cycle.
var links = sync.OnceValue(func() (all []link) {
	add := func(cause string, ifEffect condition, effects ...string) {
		for _, effect := range effects {
			all = append(all, link{cause, effect, always, ifEffect})
		}
	}

	runtimeError := either(hasReason(reason.RuntimeUnavailable), quotes(`containerd|container runtime|\bCRI\b|PLEG`))

	add(containerd, always, check+"runtime-socket", check+"cri")
	add(containerd, hasReason(reason.RuntimeUnavailable), applyLoop, hostProfile)
	add(containerd, either(runtimeError, hasReason(reason.KubeletUnhealthy)), kubelet, node)
	add(check+"cri", runtimeError, kubelet, node)

	add(nodeIP, always, check+"node-ip", check+"api-server", apiServer)

	expired := either(hasReason(reason.CertificateExpired, reason.APIServerCertificateExpired), quotes("certificate (has|is) expired|expired certificate"))

	for _, effect := range []string{check + "api-server", kubelet, apiServer} {
		all = append(all, link{check + "clock", effect, hasReason(reason.ClockWrong), expired})
	}

	add(check+"api-server", hasReason(reason.CertificatePending, reason.APIServerUnreachable), kubelet, apiServer)

	// The host changed after the kubelet passed preflight, and the kubelet now exits with one of these errors.
	add(check+"swap", failsWith("swap"), kubelet)
	add(check+"cgroups", failsWith("cgroup"), kubelet)
	add(check+"cgroup-driver", failsWith("cgroup|systemd"), kubelet)
	add(check+"kernel-tunables", failsWith("kernel flag|/proc/sys"), kubelet)
	add(check+"reservations", failsWith("reserv"), kubelet)
	add(check+"tls-files", failsWith("cert|key"), kubelet)
	add(check+"credential-providers", failsWith("plugin|provider"), kubelet)
	add(check+"subordinate-ids", failsWith("user namespace manager"), kubelet)

	for _, effect := range []string{applyLoop, kubelet, node} {
		all = append(all,
			link{check + "disk", effect, hasReason(reason.DiskFull, reason.InodesExhausted), either(hasReason(diskPressure), quotes("no space left"))},
			link{check + "disk", effect, hasReason(reason.DiskReadOnly), quotes("read-only file system")})
	}

	all = append(all, link{kubelet, check + "ports", either(hasReason(reason.PortInUse), failsWith("address already in use")), always})

	networkError := either(hasReason(reason.NetworkNotReady, networkUnavailable), failsWith("network"))

	add(check+"cni", always, check+"cri-network")
	add(check+"cni", networkError, node)
	add(check+"cri-network", networkError, node)

	add(kubelet, hasReason(reason.KubeletStopped), applyLoop)

	// A change restarts the kubelet. That it also explains any other problem is for its probation to find out.
	all = append(all, link{applyLoop, kubelet, hasReason(reason.OnProbation), hasReason(reason.KubeletStopping, reason.KubeletStarting)})

	// Only a working kubelet registers and updates its Node.
	add(kubelet, hasReason(reason.NodeNotReporting, reason.KubeletStarting, reason.NodeNotRegistered), node, apiServer)

	return all
})

// rootCause returns the problem itself if no other problem explains it.
func rootCause(effect *problem, found []*problem) *problem {
	for _, l := range links() {
		if l.effect != effect.GetSource() || !l.ifEffect(effect) {
			continue
		}

		for _, cause := range found {
			if cause.GetSource() == l.cause && l.ifCause(cause) {
				return rootCause(cause, found)
			}
		}
	}

	return effect
}

func always(*problem) bool { return true }

func hasFailed(p *problem) bool { return p.GetState() == failed }

func hasReason(codes ...reason.Code) condition {
	return func(p *problem) bool { return slices.Contains(codes, reason.Code(p.GetReason())) }
}

// quotes matches text from the kubelet, containerd or a library. Use a reason code for anything else.
func quotes(pattern string) condition {
	text := regexp.MustCompile("(?i)" + pattern)

	return func(p *problem) bool { return text.MatchString(p.GetMessage()) }
}

// failsWith is quotes, for failures only.
func failsWith(pattern string) condition {
	quoted := quotes(pattern)

	return func(p *problem) bool { return hasFailed(p) && quoted(p) }
}

func either(a, b condition) condition {
	return func(p *problem) bool { return a(p) || b(p) }
}
