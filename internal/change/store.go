package change

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/durable"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// keptRevisions bounds the history, and with it the kubelets that stay pinned.
const keptRevisions = 20

// revision is what is stored of a change: its layers' bytes and its kubelet, never a spec, since
// that depends on the facts of the day. The newest one that is stored is the active one.
type revision struct {
	Number  uint64                `json:"number"`
	Time    time.Time             `json:"time"`
	Cause   string                `json:"cause"`
	Layers  []machineconfig.Layer `json:"layers,omitempty"`
	Kubelet config.Pin            `json:"kubelet"`
}

func (r revision) resource(state config.RevisionState, progress string) *config.Revision {
	spec := config.RevisionSpec{Number: r.Number, Time: r.Time, Cause: r.Cause, State: state, Progress: progress, Kubelet: r.Kubelet}
	for _, layer := range r.Layers {
		spec.Files = append(spec.Files, layer.Name)
	}

	return config.NewRevision(spec)
}

// store is the directory of revisions, a file each.
type store string

func (s store) file(number uint64) string {
	return filepath.Join(string(s), fmt.Sprintf("%06d.json", number))
}

// numbers lists the stored revisions, oldest first, whether or not they can be read.
func (s store) numbers() ([]uint64, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	var numbers []uint64

	for _, entry := range entries {
		if number, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), ".json"), 10, 32); err == nil {
			numbers = append(numbers, number)
		}
	}

	slices.Sort(numbers)

	return numbers, nil
}

func (s store) read(number uint64) (revision, error) {
	var r revision

	data, err := os.ReadFile(s.file(number))
	if err != nil {
		return r, err
	}

	if json.Unmarshal(data, &r) != nil || r.Number != number || len(r.Layers) == 0 {
		return r, fmt.Errorf("%s is damaged", s.file(number))
	}

	return r, nil
}

func (s store) write(r revision) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}

	if err := durable.MkdirAll(string(s), 0o700); err != nil {
		return err
	}

	_, err = durable.WriteFile(s.file(r.Number), data, 0o600)

	return err
}
