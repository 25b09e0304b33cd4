//go:build linux && e2e

package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/client"
)

//nolint:gochecknoglobals // a test's flags have to exist before it runs
var (
	soakFor   = flag.Duration("soak.for", 45*time.Second, "how long the soak starts new steps")
	soakSteps = flag.Int("soak.steps", 0, "how many steps the soak takes on each node, in place of a time")
	soakSeed  = flag.Uint64("soak.seed", 1, "what the soak's steps are drawn from")
)

// soak is a node that undergoes changes and faults, with its expected state.
type soak struct {
	*node

	runner string
	// kubelets has the patch that selects each version.
	kubelets map[string]string
	// spare is an address that no other host uses.
	spare string
	watch *watch

	// now is the revision that the node must run, and before is the previous one.
	now, before revisionOf
	pid         int
	pod         string
}

type revisionOf struct {
	settings

	number uint32
}

// TestSoak is described in docs/sandbox.md.
func TestSoak(t *testing.T) {
	t.Parallel()

	for i, runner := range []string{"process", "container"} {
		t.Run(runner, func(t *testing.T) {
			t.Parallel()

			s, taken := newSoak(t, runner, fmt.Sprintf("198.51.100.%d", 240+i)), 0
			plan, outcomes := soakPlan{random: rand.New(rand.NewPCG(*soakSeed, uint64(i)))}, map[string]int{}

			defer func() {
				if t.Failed() {
					t.Logf("To take the same steps again: make soak SEED=%d STEPS=%d RUNNER=%s", *soakSeed, max(taken, 1), runner)
				}
			}()

			t.Logf("The seed is %d", *soakSeed)

			for end := time.Now().Add(*soakFor); taken < *soakSteps || *soakSteps == 0 && time.Now().Before(end); {
				taken++
				step := plan.next()
				t.Logf("%s %d: %s", runner, taken, step)

				began, outcome := time.Now(), s.take(step, taken)
				outcomes[outcomeName(outcome)]++
				t.Logf("%s %d: %s, and healthy after %.1fs", runner, taken, outcomeName(outcome), time.Since(began).Seconds())
			}

			t.Logf("%s: %d steps and %d kubelets; outcomes: %v", runner, taken, s.watch.kubeletsSeen(), outcomes)
		})
	}
}

func newSoak(t *testing.T, runner, spare string) *soak {
	s := &soak{node: nodeWithKubelets(t, sandbox.HostOptions{Name: "soak-" + runner}), runner: runner, spare: spare, kubelets: map[string]string{}}

	var sizes []int64

	for _, version := range []string{previousVersion(), currentVersion()} {
		binary := kubeletBinary(t, version)
		info, err := os.Stat(binary)
		s.must(err)

		sizes, s.kubelets[version] = append(sizes, info.Size()), underHost("kubeletBinary: "+binary)
		if runner == "container" {
			s.kubelets[version] = underKubelet("image: " + pushImage(s.node, "soak", version))
		}
	}

	s.mountDisk()
	s.now.settings = settings{pods: 100, version: currentVersion()}

	for name, text := range s.filesOf(s.now.settings) {
		s.write(name, text)
	}

	s.join()
	s.runPod()
	s.pod, s.watch = s.containers(s.Name), startWatch(s.node, sizes)
	s.settle(s.now.settings)
	s.before = s.now

	return s
}

// take runs a step, and returns the outcome that the client received.
func (s *soak) take(step soakStep, number int) keelsonv1.Outcome {
	began, pid := time.Now(), s.pid
	wanted, request := step.change.prepare(s, number)
	answer := s.sendWithFaults(step, request)
	outcome := answer.GetOutcome()

	if answer.GetMessage() != "" && outcome != step.change.outcome {
		s.t.Logf("%s %d: it said: %s", s.runner, number, answer.GetMessage())
	}

	if step.change.byHand && step.does(failsChange) && outcome != keelsonv1.Outcome_OUTCOME_APPLIED {
		s.reapplyEdit(wanted, request == nil)
	}

	s.settle(s.mayRun(step, wanted, outcome)...)

	if !step.change.restarts && !step.does(endsKubelet) {
		require.Equal(s.t, pid, s.pid, "the kubelet was restarted for no reason")
	}

	if s.pid != pid && outcome == keelsonv1.Outcome_OUTCOME_APPLIED && !step.does(endsKubelet|endsAgent) {
		s.checkLeftovers(began)
	}

	if step.does(endsPods) {
		s.runs(s.Name, 2)
		s.pod = s.containers(s.Name)
	}

	require.Equal(s.t, s.pod, s.containers(s.Name), "the pod's containers are not the same")

	return outcome
}

// sendWithFaults sends a change, and begins and ends the faults. The answer is nil if none arrived.
// The sleeps are the step's random delays; they do not wait for a condition.
func (s *soak) sendWithFaults(step soakStep, request *keelsonv1.ApplyRequest) *keelsonv1.ApplyResponse {
	random := rand.New(rand.NewPCG(step.seed, 0))
	begin := func() {
		for _, f := range step.faults {
			f.begin(s, random)
		}
	}
	end := func() {
		if len(step.faults) > 0 {
			time.Sleep(step.hold)
		}

		for _, f := range slices.Backward(step.faults) {
			f.end(s)
		}
	}

	switch step.moment {
	case inRecovery:
		begin()
		end()

		_, answer := s.send(request, "")

		return answer()
	case beforeChange:
		begin()

		_, answer := s.send(request, "")

		end()

		return answer()
	default:
		reached, answer := s.send(request, step.moment)
		<-reached
		time.Sleep(step.delay)
		begin()
		end()

		return answer()
	}
}

// send starts a change. The channel is closed when it reaches the given progress step, or ends.
func (s *soak) send(request *keelsonv1.ApplyRequest, moment string) (<-chan struct{}, func() *keelsonv1.ApplyResponse) {
	reached, answered := make(chan struct{}), make(chan *keelsonv1.ApplyResponse, 1)
	reach := sync.OnceFunc(func() { close(reached) })

	if request == nil {
		s.hangup()
		reach()

		return reached, func() *keelsonv1.ApplyResponse { return nil }
	}

	agent, err := client.New(client.WithSocket(s.Path(client.DefaultSocket)))
	s.must(err)

	// A change may wait out a long fault, and then its own deadline.
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*waitTimeout)

	go func() {
		defer close(answered)
		defer reach()

		for response, err := range agent.Apply(ctx, request) {
			switch {
			case err != nil:
				s.t.Logf("%s: the call ended: %v", s.runner, err)
			case response.GetOutcome() != keelsonv1.Outcome_OUTCOME_UNSPECIFIED:
				answered <- response
			case response.GetStep() == moment:
				reach()
			}
		}
	}()

	return reached, func() *keelsonv1.ApplyResponse {
		defer cancel()

		answer := <-answered
		require.NoError(s.t, ctx.Err(), "the change never ended")
		s.must(agent.Close())

		return answer
	}
}
