package diagnosis

import (
	"regexp"
	"sync"
)

// link says that a problem from one source accounts for a problem from another, if that reads as
// such a one would. Two things can be wrong at once, so being there is not enough.
type link struct {
	cause, effect string
	// reads is matched against the effect's state, a colon and its message.
	reads *regexp.Regexp
}

// links has the likelier cause of an effect first. It has no cycle.
var links = sync.OnceValue(func() (all []link) {
	add := func(cause, reads string, effects ...string) {
		for _, effect := range effects {
			all = append(all, link{cause, effect, regexp.MustCompile("(?i)" + reads)})
		}
	}

	const runtimeWords = `containerd|container runtime|\bCRI\b|PLEG`

	add(containerd, "", check+"runtime-socket", check+"cri")
	add(containerd, "^waiting:.*containerd", changeLoop, "host.ProfileController")
	add(containerd, runtimeWords+"|unhealthy", kubelet, node)
	add(check+"cri", runtimeWords, kubelet, node)

	add(nodeIP, "", check+"node-ip", check+"api-server", apiServer)
	add(check+"api-server", "issue a client certificate($|: Post)", kubelet)
	add(check+"api-server", "API server", apiServer)
	add(check+"clock", "x509|expired", kubelet, apiServer)

	// What stops a kubelet that was let start: the host has changed since.
	add(check+"swap", "^failed:.*swap", kubelet)
	add(check+"cgroups", "^failed:.*cgroup", kubelet)
	add(check+"cgroup-driver", "^failed:.*(cgroup|systemd)", kubelet)
	add(check+"kernel-tunables", "^failed:.*(kernel flag|/proc/sys)", kubelet)
	add(check+"reservations", "^failed:.*reserv", kubelet)
	add(check+"tls-files", "^failed:.*(cert|key)", kubelet)
	add(check+"credential-providers", "^failed:.*(plugin|provider)", kubelet)
	add(check+"disk", "no space left|DiskPressure", changeLoop, kubelet, node)
	add(kubelet, "is taken", check+"ports")

	add(check+"cni", "", check+"cri-network")
	add(check+"cni", "network", node)
	add(check+"cri-network", "network", node)

	add(kubelet, "^waiting:waiting for `keelson service start`", changeLoop)

	// A Node is as its kubelet left it.
	add(kubelet, "stopped posting|finish starting|register the Node", node, apiServer)

	return all
})

// rootOf returns the problem itself if nothing accounts for it.
func rootOf(symptom *problem, found []*problem) *problem {
	for _, l := range links() {
		if l.effect != symptom.GetSource() || !l.reads.MatchString(symptom.GetState()+":"+symptom.GetMessage()) {
			continue
		}

		for _, cause := range found {
			if cause.GetSource() == l.cause {
				return rootOf(cause, found)
			}
		}
	}

	return symptom
}
