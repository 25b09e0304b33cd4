package apply

import (
	"time"

	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Cause is the kind of a request.
type Cause string

// The causes. No client waits for a Start or a Reload, so those are retried after a temporary error.
// The others are refused: a change that its author saw fail must not be applied later.
const (
	Start    Cause = "start"
	Reload   Cause = "reload"
	Apply    Cause = "apply" // the only cause that picks up a newly installed kubelet
	Patch    Cause = "patch"
	Rollback Cause = "rollback"
	Confirm  Cause = "confirm"
	Rollout  Cause = "rollout" // adds or removes a NodePatch, which has no file in the config directory
)

// Request asks for a change. keelson.v1.ApplyRequest describes the options.
type Request struct {
	Cause  Cause
	Author string

	// Config is for Apply. If it is nil, the config directory is applied.
	Config *Config
	Patch  PatchFile
	// Target is the revision for Rollback.
	Target  uint64
	Rollout RolloutOptions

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

// immediate is true for a request that is meant to take effect now, and to stay.
func (r Request) immediate() bool { return !r.DryRun && !r.Stage && r.TryFor == 0 }

// Outcome is how a change ended.
type Outcome string

// The outcomes.
const (
	InProgress  Outcome = ""
	Unchanged   Outcome = "unchanged"
	Applied     Outcome = "applied"
	Refused     Outcome = "refused"
	Pending     Outcome = "pending" // it does not work yet; the agent retries until another change replaces it
	RolledBack  Outcome = "rolled-back"
	Planned     Outcome = "planned"
	Staged      Outcome = "staged"
	Unconfirmed Outcome = "unconfirmed"
)

// Event is a change's progress, or its outcome.
type Event struct {
	Outcome Outcome
	// Step is set in progress events. keelson.v1.ApplyResponse lists the steps.
	Step    string
	Message string

	// Revision is the active one.
	Revision  uint64
	Warnings  []string
	Plan      *Difference
	ConfirmBy time.Time
	// Busy marks a refusal that is due to the node's state, not to the change.
	Busy bool
}

// Difference compares two revisions. It holds secrets.
type Difference = preflight.Difference
