package apply

import (
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// stage is how far a revision has come.
type stage string

const (
	onProbation stage = "probation"
	unconfirmed stage = "unconfirmed"
	rolledBack  stage = "rolled-back"
	kept        stage = "kept"
	// unproven is kept for want of a better one, and has not been seen to work.
	unproven stage = "unproven"
	// damaged is never stored.
	damaged stage = "damaged"
)

// revision is what is stored of a change: its files' bytes and its kubelet, never a spec, since
// that depends on the facts of the day. The newest that is kept or unproven is the good one.
type revision struct {
	Number uint64          `json:"number"`
	Time   time.Time       `json:"time"`
	Cause  Cause           `json:"cause"`
	Author string          `json:"author,omitempty"`
	Layers configdir.Files `json:"layers,omitempty"`
	// Cluster has the patches from the cluster.
	Cluster configdir.Files `json:"cluster,omitempty"`
	Kubelet config.Pin      `json:"kubelet"`

	// Changed and Checksum describe the edits since Base.
	Base     uint64   `json:"base,omitempty"`
	Changed  []string `json:"changed,omitempty"`
	Checksum string   `json:"checksum,omitempty"`

	Stage  stage  `json:"stage"`
	Reason string `json:"reason,omitempty"`
	// CutShort marks a rollback that was for want of a verdict.
	CutShort bool `json:"cutShort,omitempty"`
	// Unwritten is what the config directory has yet to be given, once the revision is kept.
	Unwritten configdir.Edits `json:"unwritten,omitempty"`

	// Before is set from the start of a trial until it is kept, or its rollback is through.
	Before    *config.Identity `json:"before,omitempty"`
	Drained   bool             `json:"drained,omitempty"`
	TryFor    time.Duration    `json:"tryFor,omitempty"`
	ConfirmBy time.Time        `json:"confirmBy,omitzero"`

	// config is the merged files, for a revision that runs or may.
	config *machineconfig.Config
}

// These three also serve for no revision at all.

func (r *revision) number() uint64 { return r.orZero().Number }

func (r *revision) files() configdir.Files { return r.orZero().Layers }

func (r *revision) pin() config.Pin { return r.orZero().Kubelet }

func (r *revision) orZero() *revision {
	if r == nil {
		return &revision{}
	}

	return r
}

// all gives the layers in the order that they apply, in which a node's own patches have the last word.
func (r *revision) all() configdir.Files {
	if len(r.Cluster) == 0 {
		return r.Layers
	}

	return slices.Concat(r.Layers[:1], r.Cluster, r.Layers[1:])
}

// until returns the edits that lead to another revision.
func (r *revision) until(other *revision) configdir.Edits {
	return append(r.orZero().Cluster.Until(other.Cluster), r.files().Until(other.Layers)...)
}

func (r *revision) merge() error {
	loaded, problems := machineconfig.Load(r.Layers[0], r.all()[1:]...)
	r.config = loaded

	return problems.Err()
}

// timeLeft allows for a clock that has been set back.
func (r *revision) timeLeft() time.Duration { return min(time.Until(r.ConfirmBy), r.TryFor) }

func (r *revision) origin() string {
	return fmt.Sprintf("revision %d (%s%s%s)", r.Number, r.Cause, prefixed(" by ", r.Author), prefixed(": ", configdir.Short(r.Changed)))
}

func (r *revision) logFields() []zap.Field {
	if r.Author == "" {
		return []zap.Field{zap.String("cause", string(r.Cause))}
	}

	return []zap.Field{zap.String("cause", string(r.Cause)), zap.String("author", r.Author)}
}

func (r *revision) resource(state config.RevisionState, progress string) *config.Revision {
	if state == config.RevisionActive && r.Stage == unproven {
		progress = "it has yet to be seen to work"
	}

	return config.NewRevision(config.RevisionSpec{
		Number: r.Number, Time: r.Time, Cause: string(r.Cause), Author: r.Author, State: state, Progress: progress, Reason: r.Reason,
		Files:   xslices.Map(r.all(), func(l machineconfig.Layer) string { return l.Name }),
		Kubelet: r.Kubelet, Base: r.Base, Changed: r.Changed, ConfirmBy: r.ConfirmBy,
	})
}
