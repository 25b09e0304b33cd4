// Package doctor checks whether a host can run a kubelet, and changes nothing on it. Each check is
// a method of exam that gathers facts, and a pure function that judges them.
//
// docs/doctor.md lists the checks.
package doctor

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siderolabs/gen/panicsafe"

	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Target is the kubelet that a host is checked for.
type Target struct {
	Spec    k8s.KubeletSpecSpec
	Secrets k8s.KubeletSecretsSpec
	// Service is zero where no agent tells.
	Service runtime.ServiceSpec
}

// Outcome is what one check came to.
type Outcome struct {
	Name string
	host.HostCheckSpec
}

// kind is zero for a plain local check.
type kind int

const (
	// A gate is local, is quick, and can find obstacles.
	gate kind = iota + 1
	// A remote check talks to the API server.
	remote
)

type check struct {
	name string
	kind kind
	run  func(*exam) verdict

	// busy keeps a check that hangs, as on a dead mount, from taking a thread at every try.
	busy atomic.Bool
}

// allChecks lists causes before their effects.
func allChecks() []*check {
	return []*check{
		{name: "runtime-socket", run: func(e *exam) verdict { return judgeSocket(e.subject, e.runtime()) }},
		{name: "cri", run: func(e *exam) verdict { return judgeCRI(e.runtime()) }},
		{name: "cni", run: (*exam).cni},
		{name: "cri-network", run: func(e *exam) verdict { return judgeNetwork(e.subject, e.runtime()) }},
		{name: "ip-forwarding", run: (*exam).forwarding},
		{name: "cgroups", kind: gate, run: (*exam).cgroups},
		{name: "cgroup-driver", kind: gate, run: func(e *exam) verdict { return judgeDriver(e.subject, e.runtime(), e.hasSystemd()) }},
		{name: "kernel-tunables", run: (*exam).tunables},
		{name: "swap", kind: gate, run: (*exam).swap},
		{name: "disk", run: (*exam).disk},
		{name: "reservations", kind: gate, run: (*exam).reservations},
		{name: "resolv-conf", kind: gate, run: (*exam).resolver},
		{name: "node-ip", kind: gate, run: (*exam).nodeIP},
		{name: "ports", run: (*exam).ports},
		{name: "tls-files", kind: gate, run: (*exam).tlsFiles},
		{name: "credential-providers", kind: gate, run: (*exam).providers},
		{name: "shutdown-delay", run: (*exam).shutdownDelay},
		{name: "kubelet-service", run: (*exam).kubeletUnit},
		{name: "clock", kind: remote, run: func(e *exam) verdict { return judgeClock(e.apiServer()) }},
		{name: "api-server", kind: remote, run: func(e *exam) verdict { return judgeAPIServer(e.apiServer()) }},
	}
}

// exam is one look at a host. Its checks share the answers that come over sockets.
type exam struct {
	*subject
	machine

	runtime   func() runtimeFacts
	apiServer func() apiFacts
}

// Run makes all checks at once, and returns them in a fixed order.
func Run(ctx context.Context, target Target) ([]Outcome, error) {
	checks := allChecks()
	found := map[string]Outcome{}

	if err := examine(ctx, target, checks, func(o Outcome) error { found[o.Name] = o; return nil }); err != nil {
		return nil, err
	}

	outcomes := make([]Outcome, len(checks))
	for i, c := range checks {
		outcomes[i] = found[c.name]
	}

	return outcomes, nil
}

// patience is a little more than any check gives a socket.
const patience = 4 * time.Second

// examine reports each outcome as soon as it is known.
func examine(ctx context.Context, target Target, checks []*check, report func(Outcome) error) error {
	s, err := newSubject(target)
	if err != nil {
		return err
	}

	e := &exam{
		subject:   s,
		runtime:   sync.OnceValue(func() runtimeFacts { return askRuntime(ctx, s.launch.RuntimeEndpoint()) }),
		apiServer: sync.OnceValue(func() apiFacts { return askAPIServer(ctx, s.launch, "") }),
	}
	outcomes := make(chan Outcome, len(checks))

	for _, c := range checks {
		go func() { outcomes <- Outcome{c.name, c.await(ctx, e).summary()} }()
	}

	for range checks {
		// Those that were cut short say nothing about the host.
		if outcome := <-outcomes; ctx.Err() != nil {
			return ctx.Err()
		} else if err := report(outcome); err != nil {
			return err
		}
	}

	return nil
}

func (c *check) await(ctx context.Context, e *exam) verdict {
	done := make(chan verdict, 1)

	if c.busy.CompareAndSwap(false, true) {
		go func() {
			var v verdict
			if err := panicsafe.Run(func() { v = c.run(e) }); err != nil {
				v = unknown(err)
			}

			c.busy.Store(false)

			done <- v
		}()
	}

	select {
	case v := <-done:
		return v
	case <-ctx.Done():
		return nil
	case <-time.After(patience):
		return failed("the check did not end in %s", patience).fix("look for a disk or a network mount that hangs")
	}
}

// Warning is the line that a failed check adds to the node's warnings.
func Warning(name string, result host.HostCheckSpec) string {
	return fmt.Sprintf("host check %s: %s; %s", name, result.Message, result.Fix)
}
