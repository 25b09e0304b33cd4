package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/cpuset"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

// checkpoint is the part of either manager's state file that has to agree with the settings.
type checkpoint struct {
	PolicyName string

	DefaultCPUSet string
	Entries       json.RawMessage

	MachineState map[int32]struct {
		MemoryMap map[corev1.ResourceName]struct{ SystemReserved int64 }
	}
}

// fitCheckpoints sets aside a state file that would make the kubelet exit at every start. Most
// misfits can be told in advance. For the rest, such as a bad checksum, the kubelet's word counts.
func (t Tree) fitCheckpoints(changes *Changes, l *launch.Launch, lastError string) error {
	online, _ := os.ReadFile(t.path("/sys/devices/system/cpu/online"))
	lastError = strings.ToLower(lastError)

	var errs error

	for manager, misfit := range map[string]func(checkpoint) string{
		"cpu":    func(c checkpoint) string { return cpuMisfit(c, l.Settings, strings.TrimSpace(string(online))) },
		"memory": func(c checkpoint) string { return memoryMisfit(c, l.Settings) },
	} {
		name := filepath.Join(l.RootDir(), manager+"_manager_state")

		text, err := os.ReadFile(t.path(name))
		if err != nil {
			continue
		}

		var (
			stored checkpoint
			reason = "it is damaged"
		)

		if json.Unmarshal(text, &stored) == nil {
			reason = misfit(stored)
		}

		if reason == "" && strings.Contains(lastError, "start "+manager+" manager error") {
			reason = "the kubelet refused it"
		}

		if reason != "" {
			errs = errors.Join(errs, t.rename(name, name+".aside"))
			changes.did("set %s aside: %s; running pods keep their old pinning until they are replaced, so consider a drain", name, reason)
		}
	}

	return errs
}

func policyMisfit(stored checkpoint, policy string) string {
	// A format from the future may keep its policy elsewhere; the kubelet will say if it minds.
	if stored.PolicyName == "" || stored.PolicyName == policy {
		return ""
	}

	return fmt.Sprintf("it is for the policy %q, not %q", stored.PolicyName, policy)
}

func cpuMisfit(stored checkpoint, settings *v1beta1.KubeletConfiguration, onlineCPUs string) string {
	if reason := policyMisfit(stored, cmp.Or(settings.CPUManagerPolicy, "none")); reason != "" || stored.PolicyName != "static" {
		return reason
	}

	shared, _ := cpuset.Parse(stored.DefaultCPUSet)
	online, _ := cpuset.Parse(onlineCPUs)
	reserved, _ := cpuset.Parse(settings.ReservedSystemCPUs)
	recorded := shared.Union(assignedCPUs(stored.Entries))

	// With this option the reserved CPUs are left out of the record; without it they are shared.
	strict, _ := strconv.ParseBool(settings.CPUManagerPolicyOptions["strict-cpu-reservation"])

	switch left := online.Difference(recorded); {
	case recorded.IsEmpty() || online.IsEmpty():
		return ""
	case !recorded.IsSubsetOf(online), !strict && !left.IsEmpty():
		return "the CPUs on record are not those available"
	case !strict && !reserved.IsSubsetOf(shared),
		strict && !reserved.IsEmpty() && !left.Equals(reserved),
		strict && reserved.IsEmpty() && left.Size() != reservedCPUCount(settings):
		return "the reserved CPUs changed"
	default:
		return ""
	}
}

func assignedCPUs(entries json.RawMessage) cpuset.CPUSet {
	var (
		pods     map[string]map[string]string
		assigned = cpuset.New()
	)

	_ = json.Unmarshal(entries, &pods)

	for _, containers := range pods {
		for _, text := range containers {
			cpus, _ := cpuset.Parse(text)
			assigned = assigned.Union(cpus)
		}
	}

	return assigned
}

func reservedCPUCount(settings *v1beta1.KubeletConfiguration) int {
	total, _ := resource.ParseQuantity(settings.KubeReserved["cpu"])
	system, _ := resource.ParseQuantity(settings.SystemReserved["cpu"])
	total.Add(system)

	return int(total.Value()) // which rounds up, as the kubelet does
}

func memoryMisfit(stored checkpoint, settings *v1beta1.KubeletConfiguration) string {
	if reason := policyMisfit(stored, cmp.Or(settings.MemoryManagerPolicy, "None")); reason != "" || stored.PolicyName != "Static" {
		return reason
	}

	wanted := map[int32]corev1.ResourceList{}

	for _, reservation := range settings.ReservedMemory {
		if wanted[reservation.NumaNode] == nil {
			wanted[reservation.NumaNode] = corev1.ResourceList{}
		}

		for name, amount := range reservation.Limits {
			wanted[reservation.NumaNode][name] = amount
		}
	}

	for node, state := range stored.MachineState {
		for name, table := range state.MemoryMap {
			if amount := wanted[node][name]; amount.Value() != table.SystemReserved {
				return "reservedMemory changed"
			}
		}
	}

	return ""
}
