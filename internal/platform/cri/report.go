package cri

import runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

// Report is Info, with how the runtime is faring.
type Report struct {
	Info

	// RuntimeFault and NetworkFault say why that part is not ready, and are empty if it is.
	RuntimeFault, NetworkFault string
	CNI                        CNI
}

// CNI is where a runtime looks for the pods' network. It is zero if the runtime does not tell.
type CNI struct {
	ConfDir string
	BinDirs []string
	// OwnLoopback is set if the runtime needs no loopback plugin.
	OwnLoopback bool
}

type containerdCNI struct {
	ConfDir string
	// BinDirs took over from BinDir in containerd 2.1.
	BinDir              string
	BinDirs             []string
	UseInternalLoopback bool
}

func (c containerdCNI) cni() CNI {
	if len(c.BinDirs) == 0 && c.BinDir != "" {
		c.BinDirs = []string{c.BinDir}
	}

	return CNI{ConfDir: c.ConfDir, BinDirs: c.BinDirs, OwnLoopback: c.UseInternalLoopback}
}

// fault counts a condition that is left out as unmet, as the kubelet does.
func fault(status *runtimeapi.RuntimeStatus, kind string) string {
	for _, condition := range status.GetConditions() {
		switch {
		case condition.GetType() != kind:
		case condition.GetStatus():
			return ""
		case condition.GetMessage() != "":
			return condition.GetMessage()
		}
	}

	return "it gives no reason"
}
