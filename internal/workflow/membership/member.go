// Package membership adds a node to a cluster and removes it. A joiner joins with a bootstrap token,
// an adopter takes over kubeadm's kubelet, and a resetter returns the agent to having no config.
// They share one lock, and submit every config that they generate to the apply loop.
package membership

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/workflow/apply"
)

// Member serves Join, Adopt and Reset while Run is running.
type Member struct{ *shared }

// shared is the part that joiner, adopter and resetter have in common.
type shared struct {
	Deps

	dir   configdir.Dir
	files files.Tree
	// jobs is the lock: Run executes one job at a time.
	jobs chan func(context.Context)
}

// New returns a Member.
func New(deps Deps) *Member {
	if deps.Root == "" {
		deps.Unit, deps.RemovePods, deps.InspectRuntime = systemd.Unit{Systemctl: systemd.Systemctl}, cri.RemovePods, cri.Inspect
	}

	return &Member{&shared{deps, configdir.Dir{Path: deps.ConfigDir}, files.Tree{Root: deps.Root}, make(chan func(context.Context))}}
}

// Progress receives each step of a request. The step "wait" gives the reason for a delay.
type Progress func(step, message string)

// Result is the result of a request. The keelson.v1 responses document what each outcome means.
type Result struct {
	Outcome  apply.Outcome
	Message  string
	Warnings []string
	Nodename string
}

func (r *Result) warn(texts ...string) { r.Warnings = append(r.Warnings, texts...) }

// Run executes requests until ctx ends. It accepts none while an unfinished adoption remains to be rolled back.
func (m *Member) Run(ctx context.Context) error {
	if _, hasBase, _ := m.readConfig(); !hasBase && m.neverLaunched() {
		m.Changes.Prefetch(ctx)
	}

	for ctx.Err() == nil {
		jobs, retry := m.jobs, (<-chan time.Time)(nil)

		if err := (&adopter{shared: m.shared}).rollBackUnfinished(ctx); err != nil && ctx.Err() == nil {
			m.Logger.Error("could not roll back an adoption; will retry", zap.Error(err))

			jobs, retry = nil, time.After(5*time.Second)
		}

		select {
		case job := <-jobs:
			job(ctx)
		case <-retry:
		case <-ctx.Done():
		}
	}

	return nil
}

// neverLaunched reports whether this agent has never run a kubelet. An unreadable launch.json means that it has.
func (s *shared) neverLaunched() bool {
	last, err := s.Supervisor.LastLaunch()

	return last == nil && err == nil
}

var errBusy = errors.New("another join, adopt or reset is still in progress; see `keelson status` and try again")

// withLock waits for the lock until ctx ends. It then runs work with the agent's context, so that
// a client that disconnects cannot interrupt it.
func (s *shared) withLock(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error, 1)

	select {
	case s.jobs <- func(ctx context.Context) { done <- work(ctx) }:
		return <-done
	case <-ctx.Done():
		return errBusy
	}
}
