package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

const (
	// AsideSuffix is added to the name of a damaged file that is kept for inspection.
	AsideSuffix = ".aside"
	// repairsShownFor covers a weekend.
	repairsShownFor = 72 * time.Hour
)

// Repairs is the directory that records each recent repair, so that its warning outlasts a restart
// of the agent. Each repaired file has its own record, so writers need no lock.
type Repairs string

// RepairsIn returns the Repairs of a state directory.
func RepairsIn(stateDir string) Repairs { return Repairs(filepath.Join(stateDir, "repairs")) }

// Repair is the record of one repair.
type Repair struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}

// Record notes the repair of a file. It replaces the last record for a file of the same base name.
func (r Repairs) Record(name, message string) error {
	data, _ := json.Marshal(Repair{time.Now(), message}) // plain values always encode

	return fsutil.Private{}.Write(filepath.Join(string(r), filepath.Base(name)), data)
}

// SetAside renames a damaged file, and records that. The rename works even on a full disk.
func (r Repairs) SetAside(name, consequence string) error {
	if err := fsutil.Rename(name, name+AsideSuffix); err != nil {
		return err
	}

	return r.Record(name, Damaged(name, consequence))
}

// Damaged is the message for a file that has been set aside.
func Damaged(name, consequence string) string {
	return fmt.Sprintf("%s was damaged, and is kept as %s; %s", name, filepath.Base(name)+AsideSuffix, consequence)
}

// Warning is the repair as `keelson status` shows it.
func (r Repair) Warning() string {
	return fmt.Sprintf("repaired on %s UTC: %s", r.Time.UTC().Format(time.DateTime), r.Message)
}

// Recent returns the recent repairs, and removes the records of older ones.
func (r Repairs) Recent() (recent []Repair) {
	entries, _ := os.ReadDir(string(r))

	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue // it is still being written
		}

		var stored Repair

		name := filepath.Join(string(r), entry.Name())

		switch data, err := os.ReadFile(name); {
		case errors.Is(err, fs.ErrNotExist):
		case json.Unmarshal(data, &stored) != nil || time.Since(stored.Time) > repairsShownFor:
			_ = os.Remove(name)
		default:
			recent = append(recent, stored)
		}
	}

	return recent
}
