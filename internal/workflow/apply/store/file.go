package store

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// envelope is the content of each file. The checksum detects damage that leaves the JSON valid,
// such as a changed byte in a config.
type envelope struct {
	SHA256 string          `json:"sha256"`
	Record json.RawMessage `json:"record"`
}

func checksum(record []byte) string { return fmt.Sprintf("%x", sha256.Sum256(record)) }

func writeFile[T Revision | Staged](disk fsutil.Disk, name string, record *T) error {
	data, err := json.Marshal(record)
	if err == nil {
		data, err = json.Marshal(envelope{checksum(data), data})
	}

	if err != nil {
		return err
	}

	return disk.Write(name, data)
}

func readFile[T Revision | Staged](name string, record *T) error {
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
