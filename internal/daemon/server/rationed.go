package server

import (
	"sync"
	"time"

	"go.uber.org/zap/zapcore"
)

// rationed passes on so many entries a minute. zap's sampler would cost half a megabyte.
type rationed struct {
	zapcore.Core

	mutex  sync.Mutex
	minute time.Time
	count  int
}

func (r *rationed) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	if entry.Time.Sub(r.minute) > time.Minute {
		r.minute, r.count = entry.Time, 0
	}

	if r.count++; r.count > maxRefusalsLogged {
		return checked
	}

	return r.Core.Check(entry, checked)
}
