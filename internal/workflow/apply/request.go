package apply

import (
	"context"
	"time"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Cause is the kind of a request.
type Cause string

// The causes. Nobody waits for the outcome of the first two, so what stands in their way is waited
// out. The others are refused then: a change that its author saw fail must not happen later.
const (
	Start  Cause = "start"
	Reload Cause = "reload"
	// Apply alone takes a kubelet that has replaced the pinned one.
	Apply    Cause = "apply"
	Patch    Cause = "patch"
	Rollback Cause = "rollback"
	Confirm  Cause = "confirm"
	// Rollout writes or deletes a patch from the cluster, which is in no file.
	Rollout Cause = "rollout"
)

// Request asks for a change. keelson.v1.ApplyRequest describes the options.
type Request struct {
	Cause  Cause
	Author string

	// Config is for Apply, which reads the directory without one.
	Config *Config
	Patch  PatchFile
	// Target is the revision for Rollback.
	Target  uint64
	Rollout Turn

	DryRun, Stage, Drain, Force, Overwrite bool
	TryFor, DrainTimeout                   time.Duration
	IfRevision                             *uint64

	// Uninterruptible makes other requests wait for the probation of a node's first config, as they
	// do for any other probation. By default they interrupt it, because they may fix that config.
	Uninterruptible bool
}

// Config is a base config, and patches under their bare file names.
type Config struct {
	Base        []byte
	Patches     []machineconfig.Layer
	KeepPatches bool
	// KeepFromDirectory selects, by file name, patches in the config directory that a full replacement
	// keeps. It is called when the request is served, so it also sees patches made while it was queued.
	KeepFromDirectory func(name string) bool
}

// PatchFile is a patch to write or to delete.
type PatchFile struct {
	Name   string
	Data   []byte
	Delete bool
}

func (r Request) unattended() bool { return r.Cause == Start || r.Cause == Reload }

func (r Request) readsDirectory() bool { return r.unattended() || r.Cause == Apply && r.Config == nil }

func (r Request) replacesAll() bool { return r.Config != nil && !r.Config.KeepPatches }

// Outcome is how a change ended.
type Outcome string

// The outcomes.
const (
	InProgress Outcome = ""
	Unchanged  Outcome = "unchanged"
	Applied    Outcome = "applied"
	Refused    Outcome = "refused"
	// Pending is for a change that is tried until it ends otherwise, or another takes its place.
	Pending     Outcome = "pending"
	RolledBack  Outcome = "rolled-back"
	Planned     Outcome = "planned"
	Staged      Outcome = "staged"
	Unconfirmed Outcome = "unconfirmed"
)

// Event is a change's progress, or its outcome.
type Event struct {
	Outcome Outcome
	// Step names a step of the road, in a report of progress.
	Step    string
	Message string

	// Revision is the active one.
	Revision  uint64
	Warnings  []string
	Plan      *Difference
	ConfirmBy time.Time
	// Busy marks a refusal that says nothing against the change.
	Busy bool
}

// Difference is what lies between two revisions. It holds secrets.
type Difference struct {
	From, To plan.Side
	Files    []string
}

// Submit returns once it is the request's turn; from then on ctx has no bearing on it. The channel
// yields progress, then the outcome unless the agent stops first, and is closed. Nobody has to listen.
func (l *Loop) Submit(ctx context.Context, r Request) (<-chan Event, error) {
	c := l.newChange(r)
	events := c.events

	select {
	case l.requests <- c:
		return events, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
