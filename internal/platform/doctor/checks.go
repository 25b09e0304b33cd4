// Package doctor checks whether a host can run a kubelet. It never changes the host.
//
// To add a host check, write its function in a check_*.go file, add it to Checks below, and add a
// row to docs/doctor.md. `keelson doctor` and controllers/hostcheck then run it. With the kind
// Preflight it also runs before each change, which it can refuse with a blocking finding.
package doctor

import "sync/atomic"

// Checks returns all host checks, with causes before their effects. Their names are part of the API.
func Checks() []*Check {
	return []*Check{
		{Name: "runtime-socket", run: checkRuntimeSocket},
		{Name: "cri", run: checkCRI},
		{Name: "cni", run: checkCNI},
		{Name: "cri-network", run: checkCRINetwork},
		{Name: "ip-forwarding", run: checkIPForwarding},
		{Name: "cgroups", Kind: Preflight, run: checkCgroups},
		{Name: "cgroup-driver", Kind: Preflight, run: checkCgroupDriver},
		{Name: "kernel-tunables", run: checkTunables},
		{Name: "swap", Kind: Preflight, run: checkSwap},
		{Name: "disk", run: checkDisk},
		{Name: "reservations", Kind: Preflight, run: checkReservations},
		{Name: "resolv-conf", Kind: Preflight, run: checkResolvConf},
		{Name: "node-ip", Kind: Preflight, run: checkNodeIP},
		{Name: "ports", run: checkPorts},
		{Name: "tls-files", Kind: Preflight, run: checkTLSFiles},
		{Name: "credential-providers", Kind: Preflight, run: checkCredentialProviders},
		{Name: "shutdown-delay", run: checkShutdownDelay},
		{Name: "kubelet-service", run: checkKubeletService},
		{Name: "clock", Kind: Remote, run: checkClock},
		{Name: "api-server", Kind: Remote, run: checkAPIServer},
	}
}

// Check is one host check.
type Check struct {
	Name string
	Kind Kind

	run func(*checker) findings
	// running stops a check that hangs, as on a dead mount, from blocking another thread at each retry.
	running atomic.Bool
}

// Kind decides when a check runs.
type Kind int

const (
	// Local checks read only this host.
	Local Kind = iota
	// Preflight checks are local checks that also run before each change. They must be fast, and
	// know only the cgroup driver of the container runtime.
	Preflight
	// Remote checks contact the API server, so the agent does not repeat them while they pass.
	Remote
)
