package sweep_test

import (
	"regexp"
	"slices"
	"time"
)

// askedFor lists the jobs that a change switches off on purpose. Any other loss is harm.
func askedFor(c change) []job {
	switch {
	case c.sets("enableServer", false), c.sets("enable-server", false),
		c.sets("enableDebuggingHandlers", false), c.sets("enable-debugging-handlers", false),
		// The kubelet has no serving certificate until someone approves its request, and here nobody does.
		c.sets("serverTLSBootstrap", true), c.sets("rotate-server-certificates", true):
		return []job{jobLogs, jobExec}
	default:
		return nil
	}
}

// observation is how long the oracle keeps watching after a change is kept. Some harm comes from a
// periodic task, and watching every change that long would take hours.
func observation(c change) time.Duration {
	names := func(pattern string) bool {
		return slices.ContainsFunc(c, func(a assignment) bool { return regexp.MustCompile(pattern).MatchString(a.name) })
	}

	switch {
	// The kubelet cleans up each minute, and the control plane gives up on a silent node after 50 s.
	case names(`[dD]ir$|^nodeLeaseDurationSeconds$`):
		return 70 * time.Second
	// The kubelet checks its thresholds every 10 s, and reports the result up to 10 s later.
	case names(`^eviction-?([hH]ard|[sS]oft)$`):
		return 22 * time.Second
	default:
		return 0
	}
}
