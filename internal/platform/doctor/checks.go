// Package doctor checks whether a host can run a kubelet. It never changes the host.
//
// To add a host check, write its function in a check_*.go file, add it to Checks below, and add a
// row to docs/doctor.md. `keelson doctor` and controllers/hostcheck then run it. With the kind
// Preflight it also runs before each change, which it can refuse with a blocking finding.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siderolabs/gen/panicsafe"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/resources/host"
)

// Checks returns all host checks, with causes before their effects. Their names are part of the API.
func Checks() []*Check {
	return []*Check{
		{Name: "runtime-socket", run: checkRuntimeSocket},
		{Name: "cri", run: checkCRI},
		{Name: "sandbox-image", run: checkSandboxImage},
		{Name: "cni", run: checkCNI},
		{Name: "cri-network", run: checkCRINetwork},
		{Name: "ip-forwarding", run: checkIPForwarding},
		{Name: "bridge-netfilter", run: checkBridgeNetfilter},
		{Name: "cgroups", Kind: Preflight, run: checkCgroups},
		{Name: "cgroup-driver", Kind: Preflight, run: checkCgroupDriver},
		{Name: "kernel-tunables", run: checkTunables},
		{Name: "swap", Kind: Preflight, run: checkSwap},
		{Name: "disk", run: checkDisk},
		{Name: "directories", Kind: Preflight, run: checkDirectories},
		{Name: "reservations", Kind: Preflight, run: checkReservations},
		{Name: "resolv-conf", Kind: Preflight, run: checkResolvConf},
		{Name: "node-ip", Kind: Preflight, run: checkNodeIP},
		{Name: "ports", run: checkPorts},
		{Name: "tls-files", Kind: Preflight, run: checkTLSFiles},
		{Name: "credential-providers", Kind: Preflight, run: checkCredentialProviders},
		{Name: "subordinate-ids", Kind: Preflight, run: checkSubordinateIDs},
		{Name: "mount-helpers", run: checkMountHelpers},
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
	// Preflight checks are local checks that also run before each change. They must be fast. They
	// cannot query the container runtime, and are given only its cgroup driver.
	Preflight
	// Remote checks contact the API server, so the agent does not repeat them while they pass.
	Remote
)

// checkTimeout is a little longer than any check waits for a socket.
const checkTimeout = 4 * time.Second

// Outcome is the result of one check.
type Outcome struct {
	Name string
	host.HostCheckSpec
}

// Run runs all checks, and returns their outcomes in the order of Checks.
func Run(ctx context.Context, target Target) ([]Outcome, error) {
	checks := Checks()
	outcomes := make([]Outcome, len(checks))

	return outcomes, Stream(ctx, target, checks, func(o Outcome) error {
		outcomes[slices.IndexFunc(checks, func(c *Check) bool { return c.Name == o.Name })] = o

		return nil
	})
}

// Stream runs checks concurrently, and reports each outcome as soon as it is known.
func Stream(ctx context.Context, target Target, checks []*Check, report func(Outcome) error) error {
	c, err := newChecker(ctx, target)
	if err != nil {
		return err
	}

	outcomes := make(chan Outcome, len(checks))

	for _, check := range checks {
		go func() { outcomes <- Outcome{check.Name, check.runWithTimeout(ctx, c).summary()} }()
	}

	for range checks {
		// A cancelled check says nothing about the host.
		if outcome := <-outcomes; ctx.Err() != nil {
			return ctx.Err()
		} else if err := report(outcome); err != nil {
			return err
		}
	}

	return nil
}

func (check *Check) runWithTimeout(ctx context.Context, c *checker) findings {
	done := make(chan findings, 1)

	if check.running.CompareAndSwap(false, true) {
		go func() {
			var found findings
			if err := panicsafe.Run(func() { found = check.run(c) }); err != nil {
				found = skippedBy(err)
			}

			check.running.Store(false)

			done <- found
		}()
	}

	ctx, cancel := clock.WithTimeout(ctx, checkTimeout)
	defer cancel()

	select {
	case found := <-done:
		return found
	case <-ctx.Done():
		return timedOut("the check timed out").fix("look for a lack of CPU, or an unresponsive disk or network mount")
	}
}

// Warning returns the line that a check that failed or timed out adds to the node's warnings.
func Warning(name string, result host.HostCheckSpec) string {
	return fmt.Sprintf("host check %s: %s; %s", name, result.Message, result.Fix)
}
