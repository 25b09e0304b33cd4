//go:build linux

package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// copyRecord is stored for each pinned copy. While the copy has the recorded metadata, its checksum
// is not computed again, because that would delay every start of the kubelet.
type copyRecord struct {
	Source   string       `json:"source"`
	Verified fileMetadata `json:"verified"`
}

type fileMetadata struct {
	Size     int64       `json:"size"`
	Mode     fs.FileMode `json:"mode"`
	Modified int64       `json:"modified"`
}

func metadataOf(name string) (fileMetadata, error) {
	info, err := os.Stat(name)
	if err != nil {
		return fileMetadata{}, err
	}

	return fileMetadata{info.Size(), info.Mode(), info.ModTime().UnixNano()}, nil
}

func (b *Backend) recordFile(binary string) string {
	return filepath.Join(b.StateDir, "verified", sumIn(binary)+".json")
}

// readRecord returns the zero value for a missing or damaged record, which matches no copy.
func (b *Backend) readRecord(binary string) (record copyRecord) {
	data, _ := os.ReadFile(b.recordFile(binary))
	_ = json.Unmarshal(data, &record)

	return record
}

// markVerified ignores errors: without a record, the checksum is only computed again.
func (b *Backend) markVerified(binary, source string) {
	if metadata, err := metadataOf(binary); err == nil {
		data, _ := json.Marshal(copyRecord{source, metadata}) // plain values always encode
		_ = fsutil.Private{}.Write(b.recordFile(binary), data)
	}
}

// ensureIntact sets aside a copy that has been altered, and restores a missing one from its source.
// If source is empty, the recorded one is used.
func (b *Backend) ensureIntact(binary, source string) error {
	if binary != b.copyPath(sumIn(binary)) {
		_, err := os.Stat(binary) // it is not a copy in this state directory, so it must never be moved

		return err
	}

	b.verifying.Lock()
	defer b.verifying.Unlock()

	record := b.readRecord(binary)
	source = cmp.Or(source, record.Source)
	_, suspect := b.suspects.LoadAndDelete(binary)

	metadata, err := metadataOf(binary)

	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = b.restore(binary, source, binary+" was missing; it was restored from "+source)
	case err != nil:
	case metadata == record.Verified && !suspect:
	default:
		err = b.verify(binary, source)
	}

	if err == nil {
		b.markVerified(binary, source)
	}

	return err
}

// sumIn returns the checksum that a copy is named after.
func sumIn(binary string) string { return filepath.Base(filepath.Dir(binary)) }

// verify moves only a copy that was read, and found to differ: its source may be gone.
func (b *Backend) verify(binary, source string) error {
	if sum, err := new(checksums).of(binary); err != nil {
		return err
	} else if sum == sumIn(binary) {
		return os.Chmod(binary, 0o755)
	}

	if err := fsutil.Rename(binary, binary+statedir.AsideSuffix); err != nil {
		return err
	}

	_ = statedir.RepairsIn(b.StateDir).Record(binary, statedir.Damaged(binary, "it could not be restored at that time"))

	return b.restore(binary, source, statedir.Damaged(binary, "it was restored from "+source))
}

func (b *Backend) restore(binary, source, message string) error {
	if !b.isCopyOf(source, binary) {
		return reconcile.Waiting("the kubelet's pinned copy %s, which is missing or damaged, and cannot be restored because %s no longer has that kubelet; "+
			"install it again, or run `keelson apply --upgrade-kubelet` to pin the one that is installed now", binary, cmp.Or(source, "its source"))
	}

	err := b.copyFrom(source, binary)
	if err == nil {
		_ = statedir.RepairsIn(b.StateDir).Record(binary, message) // a full disk must not keep the kubelet from starting
	}

	return err
}

// child is a kubelet that this agent started. If it crashes as a corrupt program would, its copy is
// verified before the next start: a fault of the disk can alter a file without changing its metadata.
type child struct {
	runner.Kubelet

	suspect func()
}

// Wait implements runner.Kubelet. Code 1 is the kubelet's own exit after an error, and the two signals come from outside.
func (c child) Wait(ctx context.Context) (runner.Exit, error) {
	exit, err := c.Kubelet.Wait(ctx)
	if exit.Code > 1 || exit.Signal != 0 && exit.Signal != syscall.SIGKILL && exit.Signal != syscall.SIGTERM {
		c.suspect()
	}

	return exit, err
}
