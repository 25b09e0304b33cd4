package kubeletlog

import (
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
)

// Entry has moved to logformat.
type Entry = logformat.Entry

// Parse has moved to logformat.
func Parse(line string, now time.Time) Entry { return logformat.Parse(line, now) }

// Cause has moved to logformat.
func Cause(entries []Entry) (string, bool) { return logformat.Cause(entries) }
