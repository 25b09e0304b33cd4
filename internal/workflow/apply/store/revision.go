package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// Phase is how far a revision has come.
type Phase string

// The phases. The newest revision that is Kept or Unverified is the last good revision.
const (
	OnProbation Phase = "probation"
	Unconfirmed Phase = "unconfirmed"
	RolledBack  Phase = "rolled-back"
	Kept        Phase = "kept"
	Unverified  Phase = "unproven" // committed before its probation, because there was nothing to roll back to
	Damaged     Phase = "damaged"  // its file cannot be read; this phase is never stored
)

// Revision is the stored form of a change: the bytes of its files, and its kubelet. It has no
// KubeletSpec, because that depends on the host's current facts. The zero value means "no revision".
type Revision struct {
	Number uint64          `json:"number"`
	Time   time.Time       `json:"time"`
	Cause  string          `json:"cause"`
	Author string          `json:"author,omitempty"`
	Layers configdir.Files `json:"layers,omitempty"`
	// NodePatches are the layers that came from the cluster.
	NodePatches configdir.Files `json:"cluster,omitempty"`
	Kubelet     config.Pin      `json:"kubelet"`

	// Changed and Checksum describe the edits since revision Base.
	Base     uint64   `json:"base,omitempty"`
	Changed  []string `json:"changed,omitempty"`
	Checksum string   `json:"checksum,omitempty"`

	Phase  Phase  `json:"stage"`
	Reason string `json:"reason,omitempty"`
	// Interrupted marks a revision that was rolled back because the agent stopped during its probation.
	Interrupted bool `json:"cutShort,omitempty"`
	// Unwritten are the edits that must be made to the config directory after the commit.
	Unwritten configdir.Edits `json:"unwritten,omitempty"`

	// Before is the identity that a rollback restores. It is set from the start of probation until
	// the revision is committed or its rollback has finished.
	Before    *config.Identity `json:"before,omitempty"`
	Drained   bool             `json:"drained,omitempty"`
	TryFor    time.Duration    `json:"tryFor,omitempty"`
	ConfirmBy time.Time        `json:"confirmBy,omitzero"`

	// Config is the merged layers. It is set only for a revision that runs or may run.
	Config *machineconfig.Config `json:"-"`
}

// Exists is false for the zero Revision.
func (r *Revision) Exists() bool { return r.Number != 0 }

// AllLayers returns the layers in the order in which they apply: local patches override NodePatches.
func (r *Revision) AllLayers() configdir.Files {
	if len(r.NodePatches) == 0 {
		return r.Layers
	}

	return slices.Concat(r.Layers[:1], r.NodePatches, r.Layers[1:])
}

// Diff returns the edits that turn r into other.
func (r *Revision) Diff(other *Revision) configdir.Edits {
	return append(r.NodePatches.Diff(other.NodePatches), r.Layers.Diff(other.Layers)...)
}

// Merge sets Config from the layers.
func (r *Revision) Merge() (err error) {
	r.Config, err = r.AllLayers().Load()

	return err
}

// TimeLeft is the time left to confirm. It is at most TryFor, in case the clock was set back.
func (r *Revision) TimeLeft() time.Duration { return min(time.Until(r.ConfirmBy), r.TryFor) }

// Failure describes the rollback of a revision in the phase RolledBack.
func (r *Revision) Failure() error { return RollbackError{r.Number, r.Reason} }

// RollbackError says why a revision was rolled back.
type RollbackError struct {
	Number uint64
	Reason string
}

func (e RollbackError) Error() string {
	return fmt.Sprintf("revision %d was rolled back: %s", e.Number, e.Reason)
}
