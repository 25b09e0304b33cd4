package statedir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// Revision is the part of a stored revision that can be read without the daemon. The apply workflow writes the files.
type Revision struct {
	Number  uint64     `json:"number"`
	Time    time.Time  `json:"time"`
	Cause   string     `json:"cause"`
	Author  string     `json:"author"`
	Kubelet config.Pin `json:"kubelet"`
	Changed []string   `json:"changed"`
	// Phase is "damaged" if the file cannot be read. Only Number is set then.
	Phase  string `json:"stage"`
	Reason string `json:"reason"`

	Layers        []machineconfig.Layer `json:"layers"`
	NodePatches   []machineconfig.Layer `json:"cluster"`
	ConfigPatches []machineconfig.Layer `json:"controllers"`
}

// AllLayers returns the layers in the order in which they apply.
func (r Revision) AllLayers() []machineconfig.Layer {
	if len(r.Layers) == 0 {
		return nil
	}

	return slices.Concat(r.Layers[:1], r.NodePatches, r.ConfigPatches, r.Layers[1:])
}

// RolledBack reports whether the node went back to an earlier revision. The newest of the others was active last.
func (r Revision) RolledBack() bool { return r.Phase == "rolled-back" }

// Proto returns the revision as `keelson history` prints it, with its phase as the state.
func (r Revision) Proto() *keelsonv1.Revision {
	described := &keelsonv1.Revision{
		Number: uint32(r.Number), Author: r.Author, Cause: r.Cause, State: r.Phase, Reason: r.Reason, KubeletVersion: r.Kubelet.Version, Changed: r.Changed,
	}
	if !r.Time.IsZero() {
		described.Time = timestamppb.New(r.Time)
	}

	return described
}

// Revisions yields the stored revisions of the directories, newest first. It holds one in memory at a time.
// An error is the last item.
func Revisions(stateDirs ...string) iter.Seq2[Revision, error] {
	return func(yield func(Revision, error) bool) {
		for _, stateDir := range stateDirs {
			dir := filepath.Join(stateDir, "revisions")

			entries, err := os.ReadDir(dir)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				yield(Revision{}, err)

				return
			}

			for _, entry := range slices.Backward(entries) { // the names are padded with zeros
				number, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), ".json"), 10, 32)
				if err == nil && !yield(readRevision(filepath.Join(dir, entry.Name()), number), nil) {
					return
				}
			}
		}
	}
}

func readRevision(name string, number uint64) Revision {
	var file struct {
		Record Revision `json:"record"`
	}

	if data, err := os.ReadFile(name); err != nil || json.Unmarshal(data, &file) != nil || file.Record.Number != number {
		return Revision{Number: number, Phase: "damaged"}
	}

	return file.Record
}

// WithBackups returns a state directory, followed by the directories to which a reset or an undone adoption has moved
// its revisions, newest first.
func WithBackups(stateDir string) []string {
	found, _ := fs.Glob(os.DirFS(stateDir), "*-*/revisions") // KIND-TIME
	timeOf := func(name string) string { return name[strings.Index(name, "-")+1:] }
	slices.SortFunc(found, func(a, b string) int { return strings.Compare(timeOf(b), timeOf(a)) })

	dirs := []string{stateDir}
	for _, name := range found {
		dirs = append(dirs, filepath.Join(stateDir, filepath.Dir(name)))
	}

	return dirs
}
