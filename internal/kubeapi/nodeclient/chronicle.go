package nodeclient

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// crashLoop is the number of failures in a row that makes one.
	crashLoop = 3
	// After a burst, Events of one reason come at most this often. A crash loop has no burst.
	eventInterval = 5 * time.Minute
	eventBurst    = 10
)

// chronicle turns the kubelet's exits into Events.
type chronicle struct {
	told   time.Time
	limits map[string]*rate.Limiter
}

// next returns the Event for an exit that it has not seen before, or nil.
func (c *chronicle) next(service runtime.ServiceSpec) *event {
	if service.LastExit == nil || service.LastExit.Time.Equal(c.told) {
		return nil
	}

	e, burst := describeExit(service)
	if e == nil {
		return nil
	}

	if c.told = service.LastExit.Time; c.limits == nil {
		c.limits = map[string]*rate.Limiter{}
	}

	if c.limits[e.reason] == nil {
		c.limits[e.reason] = rate.NewLimiter(rate.Every(eventInterval), burst)
	}

	if !c.limits[e.reason].Allow() {
		return nil
	}

	return e
}

// describeExit returns nil while it is too early to call it a restart.
func describeExit(service runtime.ServiceSpec) (e *event, burst int) {
	switch exit := service.LastExit; {
	case exit.Failed && service.Failures >= crashLoop:
		return &event{warning: true, reason: "KubeletCrashLoop", message: fmt.Sprintf("The kubelet has failed %d times in a row: %s", service.Failures, exit.Reason)}, 1
	case exit.Failed:
		return &event{warning: true, reason: "KubeletFailed", message: "The kubelet failed, and is started again: " + exit.Reason}, eventBurst
	case service.State == runtime.ServiceStopped:
		return &event{reason: "KubeletStopped", message: "The kubelet was stopped: " + exit.Reason}, eventBurst
	case service.PID != 0:
		return &event{reason: "KubeletRestarted", message: "The kubelet was restarted: " + exit.Reason}, eventBurst
	default:
		return nil, 0
	}
}
