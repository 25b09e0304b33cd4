package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/controllers/configpatch"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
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
	// ConfigPatches are the layers that came from hosted controllers.
	ConfigPatches configdir.Files `json:"controllers,omitempty"`
	Kubelet       config.Pin      `json:"kubelet"`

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

	// Provisional is set if the revision has not been seen to work with the API server.
	Provisional *Provisional `json:"provisional,omitempty"`

	// RolledBackKubelets is the store's list at the time of the write. Each record has it, so that it outlasts the history.
	RolledBackKubelets []RolledBackKubelet `json:"rolledBackKubelets,omitempty"`

	// Config is the merged layers. It is set only for a revision that runs or may run.
	Config *machineconfig.Config `json:"-"`
}

// Exists is false for the zero Revision.
func (r *Revision) Exists() bool { return r.Number != 0 }

// AllLayers returns the layers in the order in which they apply: the base, NodePatches, ConfigPatches and patch files.
func (r *Revision) AllLayers() configdir.Files { return afterBase(r.LocalLayers(), r.NodePatches) }

// LocalLayers returns the layers without the NodePatches.
func (r *Revision) LocalLayers() configdir.Files { return afterBase(r.Layers, r.ConfigPatches) }

func afterBase(layers, patches configdir.Files) configdir.Files {
	if len(layers) == 0 || len(patches) == 0 {
		return layers
	}

	return slices.Concat(layers[:1], patches, layers[1:])
}

// Diff returns the edits that turn r into other.
func (r *Revision) Diff(other *Revision) configdir.Edits {
	return slices.Concat(r.NodePatches.Diff(other.NodePatches), r.ConfigPatches.Diff(other.ConfigPatches), r.Layers.Diff(other.Layers))
}

// Merge sets Config from the layers.
func (r *Revision) Merge() (err error) {
	r.Config, err = r.AllLayers().Load()
	r.Config.Release()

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

// History has the revisions, oldest first, without the contents of their files.
type History []Revision

// LastFailure describes the rollback of the newest revision. It is nil if that was not rolled back.
func (h History) LastFailure() error {
	if len(h) == 0 || h[len(h)-1].Phase != RolledBack {
		return nil
	}

	return h[len(h)-1].Failure()
}

// KeptBefore returns the newest revision below number that is known to work, or 0.
func (h History) KeptBefore(number uint64) uint64 {
	for _, r := range slices.Backward(h) {
		if r.Phase == Kept && r.Number < number {
			return r.Number
		}
	}

	return 0
}

// FailureOf describes the rollback of the last attempt at the same edits after revision since, or
// returns nil. One interrupted probation does not count, but two do: the change itself may be what
// crashes the host.
func (h History) FailureOf(checksum string, since uint64) error {
	var interrupted error

	for _, r := range slices.Backward(h) {
		switch {
		case r.Checksum != checksum || r.Number <= since:
		case r.Phase != RolledBack:
			return nil
		case r.Interrupted && interrupted == nil:
			interrupted = r.Failure()
		default:
			return cmp.Or(interrupted, r.Failure())
		}
	}

	return nil
}

// Staged lists edits in the config directory that have passed preflight, and wait for the next
// apply or boot. Its methods accept nil, which means that nothing is staged.
type Staged struct {
	// Boot is the ID of the boot in which they were staged. Restarts of the agent in that boot skip them.
	Boot string `json:"boot"`
	// After is the newest revision at that time. Rollbacks up to it do not count against the edits.
	After uint64          `json:"after"`
	Edits configdir.Edits `json:"edits,omitempty"`
	// Kubelet is the staged kubelet, and Replaces is the one that was running.
	Kubelet  config.Pin `json:"kubelet"`
	Replaces config.Pin `json:"replaces"`
	Force    bool       `json:"force,omitempty"`
	Author   string     `json:"author,omitempty"`
	// Unwritten is as in a Revision.
	Unwritten configdir.Edits `json:"unwritten,omitempty"`
}

// EditsIn returns the staged edits that have not been overwritten in the config directory.
func (s *Staged) EditsIn(onDisk configdir.Files) configdir.Edits {
	if s == nil {
		return nil
	}

	return xslices.Filter(s.Edits, onDisk.Has)
}

// Undo returns the config directory as it would be with nothing staged.
func (s *Staged) Undo(onDisk configdir.Files, good *Revision) configdir.Files {
	return onDisk.With(xslices.Map(s.EditsIn(onDisk).Names(), good.Layers.Get)...)
}

// envelope is the content of each file. The checksum detects damage that leaves the JSON valid,
// such as a changed byte in a config.
type envelope struct {
	SHA256 string          `json:"sha256"`
	Record json.RawMessage `json:"record"`
}

func checksum(record []byte) string { return fmt.Sprintf("%x", sha256.Sum256(record)) }

// stored is the content of one file.
type stored interface {
	Revision | Staged | configpatch.Results
}

func writeFile[T stored](disk fsutil.Disk, name string, record *T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}

	// Encoding an envelope would scan the record again, and copy it several times.
	return disk.Write(name, slices.Concat([]byte(`{"sha256":"`+checksum(data)+`","record":`), data, []byte("}")))
}

func readFile[T stored](name string, record *T) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}

	var file envelope
	if json.Unmarshal(data, &file) != nil || checksum(file.Record) != file.SHA256 || json.Unmarshal(file.Record, record) != nil {
		return fmt.Errorf("%s is damaged", name)
	}

	return nil
}
