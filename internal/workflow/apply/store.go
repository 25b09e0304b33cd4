package apply

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// store is the loop's part of the state directory: a file for each revision, and one for a staged change.
type store struct {
	dir  string
	disk fsutil.Disk
}

// sealed is a file's content. Damage within a config's bytes would still be valid JSON.
type sealed struct {
	SHA256 string          `json:"sha256"`
	Record json.RawMessage `json:"record"`
}

func seal(record []byte) sealed { return sealed{fmt.Sprintf("%x", sha256.Sum256(record)), record} }

func (s store) save(name string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		data, err = json.Marshal(seal(data))
	}

	if err != nil {
		return err
	}

	return s.disk.Write(name, data)
}

func load(name string, value any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}

	var file sealed
	if json.Unmarshal(data, &file) != nil || seal(file.Record).SHA256 != file.SHA256 || json.Unmarshal(file.Record, value) != nil {
		return fmt.Errorf("%s is damaged", name)
	}

	return nil
}

func (s store) file(number uint64) string {
	return filepath.Join(s.dir, "revisions", fmt.Sprintf("%06d.json", number))
}

// numbers lists the stored revisions, oldest first, whether or not they can be read.
func (s store) numbers() ([]uint64, error) {
	entries, err := os.ReadDir(filepath.Dir(s.file(0)))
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

// read may be called from any goroutine.
func (l *Loop) read(number uint64) (r revision, _ error) {
	switch err := load(l.store.file(number), &r); {
	case errors.Is(err, fs.ErrNotExist):
		return r, fmt.Errorf("there is no revision %d; `keelson history` lists them", number)
	case err != nil:
		return r, err
	case r.Number != number || len(r.Layers) == 0:
		return r, fmt.Errorf("%s is damaged", l.store.file(number))
	}

	l.dir.Rebase(r.Layers, r.Unwritten)

	return r, nil
}

func (s store) write(r revision) error { return s.save(s.file(r.Number), r) }

func (s store) remove(number uint64) error { return s.disk.Remove(s.file(number)) }

func (s store) stagedFile() string { return filepath.Join(s.dir, "staged.json") }

func (l *Loop) readStaged() (*staged, error) {
	var found staged

	if err := load(l.store.stagedFile(), &found); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	l.dir.Rebase(nil, found.Edits, found.Unwritten)

	return &found, nil
}

func (s store) writeStaged(change *staged) error {
	if change == nil {
		return s.disk.Remove(s.stagedFile())
	}

	return s.save(s.stagedFile(), change)
}
