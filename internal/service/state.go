package service

import "github.com/keelson-project/keelson/resources/runtime"

// The supervisor's states, as the Service publishes them. A kubelet exists only in running and stopping.
const (
	waiting  = runtime.ServiceWaiting
	running  = runtime.ServiceRunning
	stopping = runtime.ServiceStopping
	stopped  = runtime.ServiceStopped
	backoff  = runtime.ServiceBackoff
)

type event int

const (
	kubeletStarted event = iota // or was found running
	kubeletExited               // as the supervisor asked it to
	kubeletFailed               // it crashed, was stopped for being unhealthy, or could not be started
	restartNeeded               // for a new spec, a certificate, a failing probe, or a restart command
	specChanged                 // the desired launch has a new digest
	startRequested              // by an operator
	stopRequested               // by an operator; repeated in every Sync while the stop lasts
)

// transition returns the state after an event. An event that does not apply leaves the state unchanged.
func transition(from runtime.ServiceState, e event) runtime.ServiceState {
	type edge struct {
		from runtime.ServiceState
		on   event
	}

	switch (edge{from, e}) {
	case edge{waiting, kubeletStarted}, edge{backoff, kubeletStarted}:
		return running
	case edge{running, restartNeeded}, edge{running, stopRequested}:
		return stopping
	case edge{waiting, stopRequested}, edge{backoff, stopRequested}:
		return stopped
	case edge{waiting, kubeletFailed}, edge{running, kubeletFailed}, edge{stopping, kubeletFailed}:
		return backoff
	case edge{stopping, kubeletExited}, edge{stopped, startRequested}, edge{backoff, startRequested}, edge{backoff, specChanged}:
		return waiting
	default:
		return from
	}
}
