package store

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/resources/config"
)

// The first release recorded no list, and a provisional revision is rolled back together with those on top of it.
func TestRolledBackKubeletsFollowFromThePhases(t *testing.T) {
	old, next := config.Pin{Source: "/kubelet", Binary: "old"}, config.Pin{Source: "/kubelet", Binary: "next"}
	revision := func(phase Phase, cause string, pin config.Pin) Revision {
		return Revision{Phase: phase, Cause: cause, Kubelet: pin}
	}
	first, upgrade, failed := revision(Kept, "start", old), revision(Kept, "apply", next), revision(RolledBack, "apply", next)

	for name, c := range map[string]struct {
		history History
		want    []RolledBackKubelet
	}{
		"failed twice":       {History{first, failed, failed}, []RolledBackKubelet{{next, 3}}},
		"undone":             {History{first, upgrade, revision(Kept, CauseRollback, old)}, []RolledBackKubelet{{next, 3}}},
		"downgraded":         {History{first, upgrade, revision(Kept, "apply", old)}, nil},
		"kept later":         {History{first, failed, upgrade, first}, nil},
		"only a bad setting": {History{first, revision(RolledBack, "patch", old), upgrade}, nil},
		"base is trimmed":    {History{revision(RolledBack, "patch", old), upgrade}, nil},
	} {
		for i := range c.history {
			c.history[i].Number = uint64(i + 1)
		}

		assert.ElementsMatch(t, c.want, c.history.rolledBackKubelets(), name)
	}
}
