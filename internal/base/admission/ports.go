package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// HostPorts returns the ports that a pod holds on the host, as "80/TCP" or, on one address, "80/TCP@10.0.0.1".
func HostPorts(spec *corev1.PodSpec) (ports []string) {
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}

			if port.HostPort > 0 {
				text := fmt.Sprintf("%d/%s@%s", port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP), cmp.Or(port.HostIP, "0.0.0.0"))
				ports = append(ports, strings.TrimSuffix(text, "@0.0.0.0"))
			}
		}
	}

	for i := range spec.InitContainers {
		if isSidecar(spec.InitContainers[i]) {
			add(&spec.InitContainers[i])
		}
	}

	for i := range spec.Containers {
		add(&spec.Containers[i])
	}

	return ports
}

func (p Pod) holds(wanted string) bool {
	port, address, _ := strings.Cut(wanted, "@")

	return slices.ContainsFunc(p.HostPorts, func(held string) bool {
		heldPort, heldAddress, _ := strings.Cut(held, "@")

		return port == heldPort && (address == heldAddress || address == "" || heldAddress == "")
	})
}
