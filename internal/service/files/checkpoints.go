package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/cpuset"

	"github.com/keelson-project/keelson/internal/platform/statedir"
)

// checkpoint is the part of the CPU or memory manager's state file that must agree with the settings.
type checkpoint struct {
	PolicyName string

	DefaultCPUSet string
	Entries       json.RawMessage

	MachineState map[int32]struct {
		MemoryMap map[corev1.ResourceName]struct{ SystemReserved int64 }
	}
}

// backUpStaleCheckpoints moves away a state file that would make the kubelet exit at every start. Most
// mismatches can be predicted. The rest are known from the kubelet's last error.
func (u *update) backUpStaleCheckpoints(lastFailure string) (errs error) {
	online, settings := strings.TrimSpace(string(u.tree.read("/sys/devices/system/cpu/online"))), u.launch.Settings

	for manager, mismatch := range map[string]func(checkpoint) string{
		"cpu":    func(c checkpoint) string { return cpuMismatch(c, settings, online) },
		"memory": func(c checkpoint) string { return memoryMismatch(c, settings) },
	} {
		name := filepath.Join(u.launch.RootDir(), manager+"_manager_state")

		text, err := os.ReadFile(u.tree.path(name))
		if err != nil {
			continue
		}

		var stored checkpoint

		_ = json.Unmarshal(text, &stored) // the kubelet reports a file that it cannot decode

		reason := mismatch(stored)
		if reason == "" && strings.Contains(strings.ToLower(lastFailure), "start "+manager+" manager error") {
			reason = "the kubelet refused it"
		}

		if reason != "" {
			errs = errors.Join(errs, u.tree.rename(name, name+statedir.AsideSuffix))
			u.logf("moved %s to a backup: %s; running pods keep their old pinning until they are replaced, so consider a drain", name, reason)
		}
	}

	return errs
}

func policyMismatch(stored checkpoint, policy string) string {
	// A newer format may store the policy elsewhere. The kubelet then reports any mismatch itself.
	if stored.PolicyName == "" || stored.PolicyName == policy {
		return ""
	}

	return fmt.Sprintf("it is for the policy %q, not %q", stored.PolicyName, policy)
}

func cpuMismatch(stored checkpoint, settings *v1beta1.KubeletConfiguration, onlineCPUs string) string {
	if reason := policyMismatch(stored, cmp.Or(settings.CPUManagerPolicy, "none")); reason != "" || stored.PolicyName != "static" {
		return reason
	}

	shared, _ := cpuset.Parse(stored.DefaultCPUSet)
	online, _ := cpuset.Parse(onlineCPUs)
	reserved, _ := cpuset.Parse(settings.ReservedSystemCPUs)
	recorded := shared.Union(assignedCPUs(stored.Entries))

	// With this option the checkpoint omits the reserved CPUs. Without it they are in the shared pool.
	strict, _ := strconv.ParseBool(settings.CPUManagerPolicyOptions["strict-cpu-reservation"])

	switch left := online.Difference(recorded); {
	case recorded.IsEmpty() || online.IsEmpty():
		return ""
	case !recorded.IsSubsetOf(online), !strict && !left.IsEmpty():
		return "its CPUs differ from those that are online"
	case !strict && !reserved.IsSubsetOf(shared),
		strict && !reserved.IsEmpty() && !left.Equals(reserved),
		strict && reserved.IsEmpty() && left.Size() != reservedCPUCount(settings):
		return "the reserved CPUs changed"
	default:
		return ""
	}
}

func assignedCPUs(entries json.RawMessage) (assigned cpuset.CPUSet) {
	var pods map[string]map[string]string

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

func memoryMismatch(stored checkpoint, settings *v1beta1.KubeletConfiguration) string {
	if reason := policyMismatch(stored, cmp.Or(settings.MemoryManagerPolicy, "None")); reason != "" || stored.PolicyName != "Static" {
		return reason
	}

	wanted := map[int32]corev1.ResourceList{}

	for _, reservation := range settings.ReservedMemory {
		if wanted[reservation.NumaNode] == nil {
			wanted[reservation.NumaNode] = corev1.ResourceList{}
		}

		maps.Copy(wanted[reservation.NumaNode], reservation.Limits)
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
