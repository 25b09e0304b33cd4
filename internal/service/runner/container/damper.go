//go:build linux

package container

import (
	"sync"
	"time"
)

// damper repeats a failure for a while rather than try again. The supervisor asks several times a
// second, which is no way to treat a registry.
type damper struct {
	mutex sync.Mutex
	key   string
	err   error
	until time.Time
}

func (d *damper) do(key string, try func() error) error {
	const pause = 5 * time.Second

	d.mutex.Lock()
	defer d.mutex.Unlock()

	if d.err == nil || d.key != key || time.Now().After(d.until) {
		d.key, d.err = key, try()
		d.until = time.Now().Add(pause)
	}

	return d.err
}
