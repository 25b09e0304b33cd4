package service

import "time"

// Busy says how long the step that is under way has taken, or 0. Getting a kubelet's image is left out,
// since a pull may rightly take any time. It may be called from any goroutine.
func (s *Supervisor) Busy() time.Duration {
	if since := s.busySince.Load(); since != nil {
		return time.Since(*since)
	}

	return 0
}

func (s *Supervisor) startClock() { s.busySince.Store(new(time.Now())) }

func (s *Supervisor) stopClock() { s.busySince.Store(nil) }
