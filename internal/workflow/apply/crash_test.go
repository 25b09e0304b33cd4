package apply_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/k8s"
)

// crashAt kills the agent just before its nth write. Only writes survive a crash, so this covers every
// state that the next agent can find. It reports whether the scenario made that many writes.
func (n *node) crashAt(nth int, scenario func()) (crashed bool) {
	writes := 0

	n.do(func() {
		n.onWrite = func(string) error {
			if writes++; writes < nth {
				return nil
			}

			n.kill()

			return errors.New("the agent is dead")
		}
	})
	scenario()
	n.stop()
	n.onWrite = nil

	return writes >= nth
}

func TestACrashAtAnyWriteLeavesOneCompleteRevision(t *testing.T) {
	type config struct {
		pods  int
		files map[string]string
	}

	var (
		old     = config{100, map[string]string{"config.yaml": maxPods(1), "patches/a.yaml": maxPods(100), "patches/gone.yaml": "{}"}}
		updated = config{2, map[string]string{"config.yaml": maxPods(3), "patches/a.yaml": maxPods(4), "patches/b.yaml": maxPods(2)}}
		quiet   = config{100, map[string]string{"config.yaml": maxPods(100), "patches/b.yaml": "{}"}}
		update  = replace(maxPods(3), "a", maxPods(4), "b", maxPods(2))
	)

	for name, scenario := range map[string]struct {
		requests []apply.Request
		// ends is what the node runs once the last request is answered.
		ends config
	}{
		"kept":        {[]apply.Request{update}, updated},
		"no restart":  {[]apply.Request{replace(maxPods(100), "b", "{}")}, quiet},
		"rolled back": {[]apply.Request{replace(maxPods(dies))}, old},
		"confirmed":   {[]apply.Request{with(update, "try", "drain"), {Cause: apply.Confirm}}, updated},
		"cancelled":   {[]apply.Request{with(update, "try"), {Cause: apply.Rollback}}, old},
		"staged":      {[]apply.Request{with(update, "stage"), applyRequest()}, updated},
	} {
		for _, powerCut := range []bool{false, true} {
			for nth, more := 1, true; more; nth++ {
				t.Run(fmt.Sprintf("%s/power cut %t/write %d", name, powerCut, nth), func(t *testing.T) {
					more = false

					fresh(t, func(t *testing.T, n *node) {
						for file, text := range old.files {
							n.write(file, text)
						}

						n.restart()

						var answered apply.Outcome

						more = n.crashAt(nth, func() {
							for _, r := range scenario.requests {
								if answered = outcomeOf(n.submit(r)).Outcome; answered != apply.Unconfirmed && answered != apply.Staged || n.dead() {
									return
								}
							}
						})

						if !powerCut {
							n.restart()
						}

						// A boot applies the staged change, and a try expires.
						n.reboot()
						n.Advance(6 * time.Minute)

						found := config{int(n.kubelet().launch.Settings.MaxPods), tree(n.configDir)}
						maps.DeleteFunc(found.files, func(name, _ string) bool { return strings.HasSuffix(name, ".probe") })

						if answered == apply.Applied || answered == apply.Staged {
							assert.Equal(t, scenario.ends, found, "it was acknowledged")
						} else {
							assert.Contains(t, []config{old, scenario.ends}, found)
						}

						assert.Empty(t, n.drift())
						assert.Equal(t, 1, strings.Count(n.history(), "active"), n.history())
					})
				})
			}
		}
	}
}

// The record of a probation that never started would count against the change after a crash.
func TestAProbationIsNotRecordedWhileItWaitsForTheNextSecond(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{Conditions: []k8s.NodeCondition{{Type: "Ready", Status: "True", Heartbeat: time.Now()}}}))
		events := n.submit(patch("a", maxPods(2)))

		n.Advance(500 * time.Millisecond)
		assert.Equal(t, 100, n.podLimit())
		assert.NoFileExists(t, n.stateDir+"/revisions/000002.json")
		assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
	})
}

func TestAnAcceptedRequestGetsAResponseWhenTheAgentStops(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		n.installed = "slow"
		n.write("config.yaml", maxPods(100))
		n.start()

		// The request interrupts the pull. The lock keeps the loop from serving it before the agent stops.
		n.Lock()
		events := n.submit(patch("a", maxPods(2)))
		n.kill()
		n.Unlock()
		n.stop()

		require.NotEmpty(t, events, "its client would wait forever")
		last := outcomeOf(events)
		assert.True(t, last.Busy)
		assert.Equal(t, "queue", last.Step, "there is nothing to roll back")
		assert.Len(t, tree(n.configDir), 1)
	})
}
