package service

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/resources/runtime"
)

func TestTransition(t *testing.T) {
	states := []runtime.ServiceState{waiting, running, stopping, stopped, backoff}

	// Each row has the next state for each of the states above.
	for e, next := range [][]runtime.ServiceState{
		kubeletStarted: {running, running, stopping, stopped, running},
		kubeletExited:  {waiting, running, waiting, stopped, backoff},
		kubeletFailed:  {backoff, backoff, backoff, stopped, backoff},
		restartNeeded:  {waiting, stopping, stopping, stopped, backoff},
		specChanged:    {waiting, running, stopping, stopped, waiting},
		startRequested: {waiting, running, stopping, waiting, waiting},
		stopRequested:  {stopped, stopping, stopping, stopped, stopped},
	} {
		for i, from := range states {
			assert.Equal(t, next[i], transition(from, event(e)), "event %d in state %s", e, from)
		}
	}
}
