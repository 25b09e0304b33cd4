package kubeletlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Gap is the line that stands for those that were rotated away before a Cursor reached them.
const Gap = "keelson: lines are missing here, because the kubelet's log was rotated before they were read"

// batchSize is the size at which a batch of lines ends.
const batchSize = 32 << 10

// Cursor reads each line of the log once, across rotations and restarts of the agent.
type Cursor struct {
	log   File
	saved position
}

// position is a place in the log. Its encoding has a fixed size, so it can be overwritten on a full disk.
type position struct {
	// Rotated is the modification time of the rotated file that precedes the place, or 0.
	Rotated int64
	Offset  int64
	// Checksum covers the bytes just before Offset, which tells in which file the place is now.
	Checksum uint32
}

func positionIn(name string, rotated, offset int64) position {
	const length = 4 << 10

	sum := crc32.NewIEEE()

	if file, err := os.Open(name); err == nil {
		_, _ = io.Copy(sum, io.NewSectionReader(file, max(offset-length, 0), min(offset, length)))
		_ = file.Close()
	}

	return position{rotated, offset, sum.Sum32()}
}

func (p position) isIn(name string) bool {
	return File(name).Size() >= p.Offset && p == positionIn(name, p.Rotated, p.Offset)
}

func (f File) rotatedAt() int64 {
	info, err := os.Stat(f.rotated())
	if err != nil {
		return 0
	}

	return info.ModTime().UnixNano()
}

func (f File) positionFile() string { return filepath.Join(filepath.Dir(string(f)), "position") }

// Cursor continues where the last one stopped. If that is unknown, it starts at the end: the
// earlier lines may have been read already, and may hold secrets that this agent does not know.
func (f File) Cursor() *Cursor {
	c := &Cursor{log: f}

	if file, err := os.Open(string(f)); err == nil {
		defer func() { _ = file.Close() }()

		lock(file)
	}

	data, _ := os.ReadFile(f.positionFile())
	_, err := binary.Decode(data, binary.LittleEndian, &c.saved)

	if rotated := f.rotatedAt(); err != nil || c.saved.Offset < 0 || c.saved.Rotated == rotated && !c.saved.isIn(string(f)) {
		c.save(positionIn(string(f), rotated, f.Size()))
	}

	return c
}

// save does not sync, and ignores errors: at worst, the next agent repeats or skips some lines.
func (c *Cursor) save(p position) {
	c.saved = p

	if file, err := os.OpenFile(c.log.positionFile(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = binary.Write(file, binary.LittleEndian, p)
		_ = file.Close()
	}
}

// Drain passes the new lines to emit in batches, with secrets masked as in Read. A batch for which
// emit fails is passed again the next time.
func (c *Cursor) Drain(emit func(lines []string) error) error {
	for {
		lines, next, err := c.log.batchAt(c.saved)
		if err != nil || next == c.saved {
			return err
		}

		for i, line := range lines {
			lines[i] = maskSecrets(line)
		}

		if err := emit(lines); err != nil {
			return err
		}

		c.save(next)
	}
}

var errBatchFull = errors.New("the batch is full")

// batchAt returns some lines after a position, and the position after them.
func (f File) batchAt(p position) (lines []string, _ position, _ error) {
	file, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, p, nil
	} else if err != nil {
		return nil, p, err
	}
	defer func() { _ = file.Close() }()

	lock(file)

	rotated, size := f.rotatedAt(), 0

	name, start, missed := f.locate(p, rotated)
	if missed {
		lines = append(lines, Gap)
	}

	end, err := scan(name, start, func(line string) error {
		if lines, size = append(lines, line), size+len(line)+1; size >= batchSize {
			return errBatchFull
		}

		return nil
	})

	switch {
	case err != nil && !errors.Is(err, errBatchFull):
		return nil, p, err
	case name == string(f):
		return lines, positionIn(name, rotated, end), nil
	case end == start:
		return lines, position{Rotated: rotated}, nil
	default:
		return lines, positionIn(name, p.Rotated, end), nil
	}
}

// locate returns where the lines after a position are now, and whether some of them are gone.
func (f File) locate(p position, rotated int64) (name string, offset int64, missed bool) {
	switch current := string(f); {
	case (p.Offset > 0 || p.Rotated == rotated) && p.isIn(current):
		return current, p.Offset, false
	case p.Rotated == rotated: // it was truncated or replaced
		return current, 0, false
	case p.isIn(f.rotated()):
		return f.rotated(), p.Offset, false
	case File(f.rotated()).Size() < MaxSize: // a full disk has cut the copy short
		return current, 0, true
	default:
		return f.rotated(), 0, true
	}
}
