package apply_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/workflow/apply"
)

// events returns a function that lists the events since its last call, as REASON:REVISION:AUTHOR.
func (n *node) events() (take func() string) {
	var seen uint64

	take = func() string {
		var found []string

		require.NoError(n.tb, n.timeline.Read(n.tb.Context(), eventlog.Query{}, func(e eventlog.Event) error {
			if e.Sequence > seen {
				seen, found = e.Sequence, append(found, strings.TrimSuffix(fmt.Sprintf("%s:%d:%s", e.Reason, e.Revision, e.Author), ":"))
			}

			return nil
		}))

		return strings.Join(found, " ")
	}
	take()

	return take
}

func TestTheTimelineOfChanges(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		take := n.events()

		n.expect(patch("a", maxPods(50)), apply.Applied, 2, "")
		assert.Equal(t, "ConfigOnProbation:2:root KubeletStopped:1 KubeletStarted:2 ConfigApplied:2:root", take())

		n.expect(patch("b", maxPods(dies)), apply.RolledBack, 2, "")
		assert.Equal(t, "ConfigOnProbation:3:root KubeletStopped:2 KubeletStarted:3 KubeletFailed:3 ConfigRolledBack:3:root KubeletStarted:2", take())
		assert.Contains(t, n.timeline.Last(eventlog.ConfigRolledBack).Message, "revision 3 (patch by root: b.yaml) is rolled back to revision 2: the kubelet failed: exit code 1")

		n.expect(with(patch("b", "machine: ["), "dry-run"), apply.Refused, 2, "")
		n.expect(patch("b", "machine: ["), apply.Refused, 2, "")
		n.expect(applyRequest(), apply.Unchanged, 2, "")
		assert.Equal(t, "ConfigRefused:0:root", take())

		n.expect(with(patch("b", maxPods(60)), "try"), apply.Unconfirmed, 4, "")
		n.Advance(6 * time.Minute)
		assert.Regexp(t, "ConfigUnconfirmed:4:root ConfigRolledBack:4:root KubeletStopped:4 KubeletStarted:2$", take())

		n.restart()
		assert.Equal(t, "KubeletReattached:0", take())

		n.reboot()
		assert.Equal(t, "KubeletStopped:0 KubeletStarted:2", take())

		n.expect(with(patch("b", maxPods(70)), "stage"), apply.Staged, 2, "")
		assert.Equal(t, "ConfigStaged:0:root", take())
	})
}

func TestTheTimelineOfAProvisionalChange(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		take := n.events()

		n.expect(patch("a", limit(50)), apply.Applied, 2, "")
		n.reports()
		n.Advance(time.Minute)
		assert.Regexp(t, "KubeletStarted:2 ConfigProvisional:2:root ConfigVerified:2:root$", take())
	})
}

func TestARepairIsInTheTimelineOnce(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.put(n.stateDir+"/orders.json", "{")
		n.restart()
		n.restart()
		assert.Len(t, n.timeline.All(eventlog.FileRepaired), 1)
	})
}

func TestRevisionsCanBeReadWithoutTheAgent(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(patch("a", maxPods(dies)), apply.RolledBack, 1, "")

		var found []string

		for r, err := range statedir.Revisions(n.stateDir) {
			require.NoError(t, err)

			found = append(found, fmt.Sprintf("%d %s %s %t %d", r.Number, r.Phase, r.Cause, r.RolledBack(), len(r.AllLayers())))
		}

		assert.Equal(t, []string{"2 rolled-back patch true 2", "1 kept start false 1"}, found)
	})
}
