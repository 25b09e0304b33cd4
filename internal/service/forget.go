package service

import (
	"path/filepath"
	"time"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Forget makes the supervisor one that has never run a kubelet. It is for when that has stopped, and the spec is gone.
const Forget Command = "forget"

func (s *Supervisor) forget(step *reconcile.Step) {
	s.wanted, s.current, s.lastExit, s.obstacle = nil, nil, nil, nil
	s.wantedRevision, s.starts, s.failures, s.notBefore, s.retryAt = 0, 0, 0, time.Time{}, time.Time{}
	s.inputs, s.inspected = inputs{}, inspection{}

	if err := fsutil.Remove(filepath.Join(s.StateDir, "launch.json")); err != nil {
		step.Warn(err.Error())
	}
}
