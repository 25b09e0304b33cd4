// Package nodecheck tests what a node is for: that it starts and removes pods, serves logs and exec,
// and sends heartbeats. It also runs the operator's own checks. Package probation compares the results
// before and after a change, and `keelson doctor --canary` shows them.
//
// To add a check, write its function, add it to Node.Checks, and add a row to docs/probation.md.
package nodecheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// The names of the checks that other packages refer to.
const (
	NewPod     = "new-pod"
	KubeletAPI = "kubelet-api"
	Heartbeat  = "heartbeat"
)

// Check is one node check.
type Check struct {
	Name string
	// Advisory is set if a failure is only reported.
	Advisory bool
	// Grace is how long the check may keep failing after a change, while the node settles. It is longer on a slow host.
	Grace time.Duration
	Run   func(context.Context) Result
}

// IsCanary is true for the only built-in check that takes seconds.
func (c Check) IsCanary() bool { return c.Name == NewPod }

// Result is the result of one run of a check.
type Result struct {
	Status  host.CheckResult
	Message string
	// Pending marks a failure that has no error yet, such as a pod whose image is being pulled.
	Pending bool
	// Limited is set if the check could not test all that it usually does. The message says why.
	Limited bool
}

// Failed is false for a check that was skipped, or has only a warning. It is true for one that timed out, which must not pass a change.
func (r Result) Failed() bool { return r.Status == host.CheckFailed || r.Status == host.CheckUnknown }

func ok(format string, args ...any) Result {
	return Result{Status: host.CheckOK, Message: fmt.Sprintf(format, args...)}
}

func skipped(format string, args ...any) Result {
	return Result{Status: host.CheckSkipped, Message: fmt.Sprintf(format, args...)}
}

func warning(format string, args ...any) Result {
	return Result{Status: host.CheckWarning, Message: fmt.Sprintf(format, args...)}
}

// failed returns an unknown result instead, if it wraps a timeout with %w.
func failed(format string, args ...any) Result {
	err := fmt.Errorf(format, args...)
	if errors.Is(err, context.DeadlineExceeded) {
		return Result{Status: host.CheckUnknown, Message: err.Error()}
	}

	return Result{Status: host.CheckFailed, Message: err.Error()}
}

func pending(format string, args ...any) Result {
	return Result{Status: host.CheckFailed, Message: fmt.Sprintf(format, args...), Pending: true}
}

// RunAll runs checks concurrently, and returns their results in the same order.
func RunAll(ctx context.Context, checks []Check) []Result {
	defer clock.Untimed(ctx)() // the operator chooses the timeouts of some checks

	var running sync.WaitGroup

	results := make([]Result, len(checks))
	for i, check := range checks {
		running.Go(func() { results[i] = check.Run(ctx) })
	}

	running.Wait()

	return results
}

// Node is what the checks read.
type Node struct {
	State        state.State
	LastLaunch   func() (*launch.Launch, error)
	LeaseRenewed func(context.Context) (time.Time, error)
	Log          kubeletlog.File
	// CertificateFile has the kubelet's client certificate and key.
	CertificateFile string
	// Environment is given to the operator's commands.
	Environment []string
}

// target is a node with the launch that its kubelet runs.
type target struct {
	Node
	*launch.Launch
}

// Checks returns the built-in checks for the kubelet that runs now, and the operator's checks of two configs.
// Those of the given pods that were Ready must still be.
func (n Node) Checks(before map[string]k8s.PodStatusSpec, current, previous []machineconfig.Check) ([]Check, error) {
	t, err := n.target()
	if err != nil {
		return nil, err
	}

	return slices.Concat([]Check{
		{Name: NewPod, Grace: 10 * time.Second, Run: t.checkNewPod},
		{Name: KubeletAPI, Grace: 10 * time.Second, Run: t.checkAPI},
		// This allows for a restart of the API server.
		{Name: Heartbeat, Grace: time.Minute, Run: t.checkHeartbeat},
		{Name: "pod-sources", Grace: 10 * time.Second, Run: t.checkPodSources},
		// A restarted kubelet runs a readiness probe only after a random part of its period.
		{Name: "ready-pods", Grace: time.Minute, Run: func(ctx context.Context) Result { return t.checkReadyPods(ctx, before) }},
	}, t.staticPodChecks(), n.customChecks(current, previous)), nil
}

func (n Node) target() (target, error) {
	l, err := n.LastLaunch()
	if l == nil && err == nil {
		err = errors.New("no kubelet has run on this node yet; see `keelson status`")
	}

	return target{n, l}, err
}
