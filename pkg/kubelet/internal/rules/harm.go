package rules

import (
	"time"

	"github.com/keelson-project/keelson/internal/base/heartbeat"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

// codeHarmful marks a setting that breaks the node while the kubelet stays healthy. It is a warning, so that a node
// that already has the setting still runs. Preflight refuses a change that introduces one.
const codeHarmful = "harmful"

func checkHeartbeats(c checker) {
	lease, update, reported := c.Get("nodeLeaseDurationSeconds"), c.Get("nodeStatusUpdateFrequency"), c.Get("nodeStatusReportFrequency")
	if !c.Flag("kubeconfig").Set() || lease.Int() < 1 || !update.Set() || !reported.Set() {
		return // the node is standalone, or another rule reports the value
	}

	periods := heartbeat.Periods{LeaseDuration: time.Duration(lease.Int()) * time.Second, StatusUpdate: update.Duration(), StatusReport: reported.Duration()}

	for _, fault := range periods.Faults() {
		c.Warnf(codeHarmful, setting.UserPath(c.Get(fault.Field)), "%s", fault.Message).Hint = fault.Hint
	}
}

func checkPodStart(c checker) {
	const (
		// With runc 1.1 on two CPUs, a pod with one container starts from a limit of 8. The threads of runc count
		// against the limit and their number varies, so this is twice that.
		fewestPIDs      = 16
		shortestTimeout = 10 * time.Second
	)

	if v := c.Get("podPidsLimit"); v.Int() > 0 && v.Int() < fewestPIDs {
		c.Warnf(codeHarmful, v.Path, "a limit of %d leaves too few processes and threads to start a pod's sandbox, a container and an exec", v.Int()).
			Hintf("use %d or more, or -1 for no limit", fewestPIDs)
	}

	if v := c.Get("runtimeRequestTimeout"); v.Set() && v.Duration() < shortestTimeout {
		c.Warnf(codeHarmful, v.Path, "%s is too short for the container runtime to start a pod on a busy host", v.Duration()).
			Hintf("use %s or more, or remove it for the default of 2m", shortestTimeout)
	}
}

// checkBusyLoops covers the periods that the kubelet uses with no lower limit. It has one for syncFrequency.
func checkBusyLoops(c checker) {
	const shortest = 100 * time.Millisecond

	for field, inUse := range map[string]bool{
		"fileCheckFrequency":        used(c.Get("staticPodPath")),
		"httpCheckFrequency":        used(c.Get("staticPodURL")),
		"cpuManagerReconcilePeriod": c.Get("cpuManagerPolicy").Text() == "static",
		"volumeStatsAggPeriod":      c.Get("volumeStatsAggPeriod").Duration() > 0,
		"logging.flushFrequency":    c.Get("logging.flushFrequency").Duration() > 0,
	} {
		if v := c.Get(field); inUse && v.Set() && v.Duration() < shortest {
			c.Warnf(codeHarmful, v.Path, "a period of %s leaves the kubelet almost no pause, which wastes CPU time", v.Duration()).
				Hintf("use %s or more, or remove it for the default", shortest)
		}
	}
}

// checkSwitchedOff states what a deliberate setting costs, so that `keelson status` shows it for as long as it holds.
func checkSwitchedOff(c checker) {
	const code = "switched-off"

	switch server, handlers := c.Get("enableServer"), c.Get("enableDebuggingHandlers"); {
	case !c.Flag("kubeconfig").Set():
	case server.Set() && !server.Bool():
		c.Warnf(code, server.Path, "the kubelet's API is off, so kubectl logs, exec, attach, cp, port-forward and top do not work for this node").
			Hintf("remove it if you need them")
	case handlers.Set() && !handlers.Bool():
		c.Warnf(code, handlers.Path, "kubectl logs, exec, attach, cp and port-forward do not work for this node's pods").
			Hintf("remove it if you need them")
	}
}
