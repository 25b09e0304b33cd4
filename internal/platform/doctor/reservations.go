package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

type capacity struct {
	cpus         cpuset.CPUSet
	memory, disk int64
}

func (e *exam) reservations() verdict {
	online, cpuErr := e.read("/sys/devices/system/cpu/online")
	meminfo, memoryErr := e.read("/proc/meminfo")
	disk, diskErr := e.volume(e.launch.RootDir())

	if err := errors.Join(cpuErr, memoryErr, diskErr); err != nil {
		return unknown(err)
	}

	cpus, err := cpuset.Parse(online)
	if err != nil {
		return unknown(fmt.Errorf("read the list of online CPUs: %w", err))
	}

	var kibibytes int64
	if _, err := fmt.Sscanf(meminfo, "MemTotal: %d kB", &kibibytes); err != nil {
		return unknown(fmt.Errorf("read /proc/meminfo: %w", err))
	}

	return judgeReservations(e.subject, capacity{cpus, kibibytes << 10, disk.bytes})
}

func judgeReservations(s *subject, has capacity) verdict {
	var v verdict

	// A list of CPUs replaces the amounts.
	if listed, _ := cpuset.Parse(s.settings.ReservedSystemCPUs); listed.IsEmpty() {
		v = s.judgeReserved("cpu", "", resource.NewQuantity(int64(has.cpus.Size()), resource.DecimalSI))
	} else if offline := listed.Difference(has.cpus); !offline.IsEmpty() {
		v = obstacle(s.launch.Key("reserved-cpus", "reservedSystemCPUs"), "reservedSystemCPUs has CPUs that are not online: %s", offline).
			fix("choose among %s", has.cpus)
	}

	v = append(v, s.judgeReserved("memory", "memory.available", resource.NewQuantity(has.memory, resource.BinarySI))...)

	if isTrue(s.settings.LocalStorageCapacityIsolation) && has.disk > 0 {
		v = append(v, s.judgeReserved("ephemeral-storage", "nodefs.available", resource.NewQuantity(has.disk, resource.BinarySI))...)
	}

	return v.orOK("the host has more CPU, memory and disk than is reserved")
}

// judgeReserved adds up what is kept from pods, and blames the largest part.
func (s *subject) judgeReserved(name, signal string, has *resource.Quantity) verdict {
	type part struct {
		field, text string
		key         []string
		amount      resource.Quantity
	}

	reserved := func(flag, field, text string) part {
		amount, _ := resource.ParseQuantity(text)

		return part{field, text, s.launch.Key(flag, field, name), amount}
	}

	hard := s.settings.EvictionHard[signal]
	parts := []part{
		reserved("kube-reserved", "kubeReserved", s.settings.KubeReserved[name]),
		reserved("system-reserved", "systemReserved", s.settings.SystemReserved[name]),
		{"evictionHard", hard, s.launch.Key("eviction-hard", "evictionHard", signal), *resource.NewQuantity(launch.Threshold(hard, has.Value()), has.Format)},
	}

	var (
		sum   resource.Quantity
		words []string
	)

	for _, p := range parts {
		if sum.Add(p.amount); !p.amount.IsZero() {
			words = append(words, p.text+" in "+p.field)
		}
	}

	if sum.Cmp(*has) <= 0 {
		return nil
	}

	largest := slices.MaxFunc(parts, func(a, b part) int { return a.amount.Cmp(b.amount) })

	return obstacle(largest.key, "more %s is reserved (%s) than the host's %s", name, strings.Join(words, ", "), readable(has)).
		fix("reserve less in %s", largest.field)
}

func readable(amount *resource.Quantity) string {
	if amount.Format == resource.BinarySI {
		return fmt.Sprint(amount.Value()>>20, "Mi")
	}

	return amount.String()
}
