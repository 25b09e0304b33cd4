package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

func checkReservations(c *checker) findings {
	online, cpuErr := c.host.read("/sys/devices/system/cpu/online")
	cpus, parseErr := cpuset.Parse(online)
	memory, memoryErr := readProc(c.host, procfs.FS.Meminfo)
	disk, diskErr := c.host.volume(c.RootDir())

	if err := errors.Join(cpuErr, parseErr, memoryErr, diskErr); err != nil {
		return unknown(fmt.Errorf("read the host's capacity: %w", err))
	}

	var found findings

	// A list of reserved CPUs replaces the reserved CPU amounts.
	if listed, _ := cpuset.Parse(c.Settings.ReservedSystemCPUs); listed.IsEmpty() {
		found = evaluateReserved(c.Launch, "cpu", "", resource.NewQuantity(int64(cpus.Size()), resource.DecimalSI))
	} else if offline := listed.Difference(cpus); !offline.IsEmpty() {
		found = blocking(c.Key("reserved-cpus", "reservedSystemCPUs"), "reservedSystemCPUs lists CPUs that are not online: %s", offline).
			fix("choose from %s", cpus)
	}

	if total := bytesOf(memory.MemTotalBytes); total > 0 {
		found = append(found, evaluateReserved(c.Launch, "memory", "memory.available", resource.NewQuantity(total, resource.BinarySI))...)
	}

	if ptr.Deref(c.Settings.LocalStorageCapacityIsolation, false) && disk.bytes > 0 {
		found = append(found, evaluateReserved(c.Launch, "ephemeral-storage", "nodefs.available", resource.NewQuantity(disk.bytes, resource.BinarySI))...)
	}

	return found.orOK("the host has more CPU, memory and disk than is reserved")
}

// evaluateReserved compares the reservations of one resource with its capacity. The finding points at the largest.
func evaluateReserved(l *launch.Launch, name, signal string, capacity *resource.Quantity) findings {
	type reservation struct {
		flag, field, entry, text string
		amount                   resource.Quantity
	}

	parse := func(flag, field, text string) reservation {
		amount, _ := resource.ParseQuantity(text)

		return reservation{flag, field, name, text, amount}
	}

	hard := l.Settings.EvictionHard[signal]
	reservations := []reservation{
		parse("kube-reserved", "kubeReserved", l.Settings.KubeReserved[name]),
		parse("system-reserved", "systemReserved", l.Settings.SystemReserved[name]),
		{"eviction-hard", "evictionHard", signal, hard, *resource.NewQuantity(launch.Threshold(hard, capacity.Value()), capacity.Format)},
	}

	var (
		sum   resource.Quantity
		terms []string
	)

	for _, r := range reservations {
		if !r.amount.IsZero() {
			sum.Add(r.amount)
			terms = append(terms, r.text+" in "+r.field)
		}
	}

	if sum.Cmp(*capacity) <= 0 {
		return nil
	}

	largest, total := slices.MaxFunc(reservations, func(a, b reservation) int { return a.amount.Cmp(b.amount) }), capacity.String()
	if capacity.Format == resource.BinarySI {
		total = fmt.Sprint(capacity.Value()>>20, "Mi")
	}

	return blocking(l.Key(largest.flag, largest.field, largest.entry), "more %s is reserved (%s) than the host's %s", name, strings.Join(terms, ", "), total).
		fix("reserve less in %s", largest.field)
}
