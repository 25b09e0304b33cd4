package admission

import (
	"slices"
	"strings"
)

// AllowsUnsafeSysctl reports whether allowedUnsafeSysctls covers a sysctl.
func (k Kubelet) AllowsUnsafeSysctl(name string) bool { return matches(k.AllowedUnsafeSysctls, name) }

// isSafe reports whether the kubelet allows a sysctl by default.
func (k Kubelet) isSafe(name string) bool {
	since, listed := map[string]int{
		"kernel.shm_rmid_forced": 0, "net.ipv4.ip_local_port_range": 0, "net.ipv4.ip_unprivileged_port_start": 0,
		"net.ipv4.ping_group_range": 0, "net.ipv4.tcp_syncookies": 0, "net.ipv4.ip_local_reserved_ports": 27,
		"net.ipv4.tcp_fin_timeout": 29, "net.ipv4.tcp_keepalive_intvl": 29, "net.ipv4.tcp_keepalive_probes": 29,
		"net.ipv4.tcp_keepalive_time": 29, "net.ipv4.tcp_rmem": 32, "net.ipv4.tcp_wmem": 32,
	}[strings.ReplaceAll(name, "/", ".")]

	return listed && k.Minor >= since
}

func matches(patterns []string, sysctl string) bool {
	sysctl = strings.ReplaceAll(sysctl, "/", ".")

	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(strings.ReplaceAll(pattern, "/", "."), "*")

		return sysctl == prefix || isPrefix && strings.HasPrefix(sysctl, prefix)
	})
}
