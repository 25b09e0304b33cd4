package diagnosis

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/keelson-project/keelson/resources/k8s"
)

// settling is how long a new kubelet may call its Node not ready for no better reason than being new.
const settling = 30 * time.Second

// starting matches a Ready condition's message that holds nothing but such reasons.
var starting = regexp.MustCompile(`^\[?((container runtime status check may not have completed yet|PLEG is not healthy: pleg has yet to be successful|` +
	`CSINode is not yet initialized|missing node capacity for resources: ephemeral-storage)(, )?)+\]?$`)

// nodeProblems trusts no condition that may be out of date.
func (f Facts) nodeProblems() (found []*problem, warnings []string) {
	if f.Node == nil || f.Node.Stale {
		return nil, nil
	}

	fixes := map[string]string{
		"MemoryPressure":     "free memory, or review evictionHard and the reservations",
		"DiskPressure":       "free disk space or inodes; `keelson doctor` names the disk",
		"PIDPressure":        "find the pod that starts so many processes, and set podPidsLimit",
		"NetworkUnavailable": "see the network plugin's pod on this node, or the cloud's routes",
	}

	for _, c := range f.Node.Conditions {
		switch said := cmp.Or(c.Message, c.Reason, "no reason is given"); {
		case fixes[c.Type] != "" && c.Status == "True":
			found = append(found, &problem{Source: node, State: failed, Message: "the Node has " + c.Type + ": " + said, Fix: fixes[c.Type]})
		case c.Type != "Ready" || c.Status == "True":
		case starting.MatchString(said) && f.Now.Sub(f.Kubelet.Started) < settling:
			warnings = append(warnings, "the kubelet has just started, and does not call its Node Ready yet")
		default:
			found = append(found, notReady(c, said))
		}
	}

	return found, warnings
}

func notReady(ready k8s.NodeCondition, said string) *problem {
	switch _, network, isNetwork := strings.Cut(said, "NetworkPluginNotReady message:"); {
	case isNetwork:
		return &problem{
			Source: node, State: waiting, Message: "waiting for a CNI network plugin, without which the Node is not Ready: " + strings.TrimSuffix(network, "]"),
			Fix: "install one in the cluster, or see why its pod on this node does not run; `keelson doctor` checks its files",
		}
	case starting.MatchString(said):
		return &problem{Source: node, State: waiting, Message: "waiting for the kubelet to finish starting: " + said, Fix: "see `keelson logs`"}
	case ready.Status == "Unknown":
		return &problem{Source: node, State: failed, Message: "the cluster has lost sight of the Node: " + said, Fix: "see `keelson logs` for why the kubelet's reports do not arrive"}
	default:
		return &problem{Source: node, State: failed, Message: "the Node is not Ready: " + said, Fix: "see `keelson doctor` and `keelson logs`"}
	}
}
