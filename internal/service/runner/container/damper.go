//go:build linux

package container

import (
	"sync"
	"time"

	"github.com/keelson-project/keelson/pkg/reconcile"
)

// damper stands between the supervisor, which asks several times a second and must not be held up,
// and a registry. It lets one try run at a time, waits for it only briefly, and repeats a failure
// for a while rather than try again.
type damper struct {
	mutex sync.Mutex
	last  *attempt
}

type attempt struct {
	key  string
	done chan struct{}
	// These are set before done is closed.
	err   error
	ended time.Time
	// reported is set once a caller has been given err.
	reported bool
}

func (d *damper) do(key string, try func() error) error {
	const (
		patience = 2 * time.Second
		pause    = 5 * time.Second
	)

	d.mutex.Lock()
	defer d.mutex.Unlock()

	if a := d.last; a == nil || a.isOver() && (a.err == nil && a.reported || a.key != key || time.Since(a.ended) > pause) {
		a = &attempt{key: key, done: make(chan struct{})}
		d.last = a

		go func() {
			a.err = try()
			a.ended = time.Now()

			close(a.done)
		}()

		select {
		case <-a.done:
		case <-time.After(patience):
		}
	}

	if !d.last.isOver() || d.last.key != key {
		return reconcile.Waiting("containerd to have the kubelet's image ready; one that was removed is pulled again")
	}

	d.last.reported = true

	return d.last.err
}

func (a *attempt) isOver() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}
