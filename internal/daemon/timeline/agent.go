// Package timeline records the events that no other part of the daemon knows of: the agent's own starts and stops,
// and lost and regained contact. The timeline itself is platform/eventlog.
package timeline

import (
	"context"
	"sync"

	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
)

// Start records the agent's start, and begins to write the timeline. stop records the agent's stop, and writes what is left.
func Start(log *eventlog.Log, boot string) (stop func()) {
	log.Record(started(log.Last(eventlog.AgentStarted, eventlog.AgentStopped), boot))

	var writer sync.WaitGroup

	ctx, cancel := context.WithCancel(context.Background())
	writer.Go(func() { log.Run(ctx) })

	return func() {
		log.Record(eventlog.Event{Reason: eventlog.AgentStopped, Message: "the agent stopped, and leaves the kubelet as it is", Boot: boot})
		cancel()
		writer.Wait()
	}
}

// started tells from the previous agent's last event how that one ended.
func started(previous eventlog.Event, boot string) eventlog.Event {
	e := eventlog.Event{Reason: eventlog.AgentStarted, Message: "started agent " + version.String(), Boot: boot}

	switch crashed, rebooted := previous.Reason == eventlog.AgentStarted, previous.Reason != "" && previous.Boot != boot; {
	case crashed && rebooted:
		e.Severity, e.Message = eventlog.Warning, e.Message+"; the host rebooted without a clean shutdown"
	case crashed:
		e.Severity, e.Message = eventlog.Warning, e.Message+"; the previous one crashed or was killed; see `journalctl -u keelson`"
	case rebooted:
		e.Message += "; the host rebooted"
	}

	return e
}
