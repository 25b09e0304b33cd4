package diagnosis

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Node condition types. A problem about such a condition has its type as the reason.
const (
	diskPressure       = "DiskPressure"
	networkUnavailable = "NetworkUnavailable"
)

// startupGrace is how long a new kubelet may report NotReady only because it is still starting.
const startupGrace = 30 * time.Second

// starting matches a Ready condition's message that lists only the kubelet's normal startup errors.
var starting = regexp.MustCompile(`^\[?((container runtime status check may not have completed yet|PLEG is not healthy: pleg has yet to be successful|` +
	`CSINode is not yet initialized|missing node capacity for resources: ephemeral-storage)(, )?)+\]?$`)

// nodeProblems reports the Node's conditions, unless they may be out of date.
func (f Facts) nodeProblems() (found []*problem, warnings []string) {
	if f.Node == nil || f.Node.Stale {
		return nil, nil
	}

	fixes := map[string]string{
		"MemoryPressure":   "free memory, or review evictionHard and the reservations",
		diskPressure:       "free disk space or inodes; `keelson doctor` shows which disk is full. The condition lasts for evictionPressureTransitionPeriod after that, 5 minutes by default",
		"PIDPressure":      "find the pod that starts too many processes, and set podPidsLimit",
		networkUnavailable: "check the network plugin's pod on this node, or the cloud provider's routes",
	}

	for _, c := range f.Node.Conditions {
		switch message := cmp.Or(c.Message, c.Reason, "no reason given"); {
		case fixes[c.Type] != "" && c.Status == "True":
			found = append(found, &problem{Source: node, State: failed, Reason: c.Type, Message: "the Node has " + c.Type + ": " + message, Fix: fixes[c.Type]})
		case c.Type != "Ready" || c.Status == "True":
		case starting.MatchString(message) && f.Now.Sub(f.Kubelet.Started) < startupGrace:
			warnings = append(warnings, "the kubelet has just started, and the Node is not Ready yet")
		default:
			found = append(found, notReady(c, message))
		}
	}

	return found, warnings
}

func notReady(ready k8s.NodeCondition, message string) *problem {
	p := &problem{Source: node, State: failed, Reason: string(reason.NodeNotReady), Message: "the Node is not Ready: " + message, Fix: "see `keelson doctor` and `keelson logs`"}

	switch _, network, isNetwork := strings.Cut(message, "NetworkPluginNotReady message:"); {
	case isNetwork:
		p = waitingFor(node, reason.NetworkNotReady, "a CNI network plugin; the Node is not Ready without one: "+strings.TrimSuffix(network, "]"))
		p.Fix = "install one in the cluster, or find out why its pod is not running on this node; `keelson doctor` checks its files"
	case starting.MatchString(message):
		p = waitingFor(node, reason.KubeletStarting, "the kubelet to finish starting: "+message)
		p.Fix = "see `keelson logs`"
	case ready.Status == "Unknown":
		p.Reason, p.Message = string(reason.NodeNotReporting), "the cluster receives no status from the Node: "+message
		p.Fix = "see `keelson logs` for why the kubelet cannot report its status"
	}

	return p
}
