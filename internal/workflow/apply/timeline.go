package apply

import (
	"fmt"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

// describe returns, for example, "revision 7 (patch by alice: pods.yaml)".
func describe(rev *store.Revision) string {
	return fmt.Sprintf("revision %d %s", rev.Number, origin(rev.Cause, rev.Author, rev.Changed))
}

func origin(cause, author string, changed []string) string {
	return "(" + cause + prefixed(" by ", author) + prefixed(": ", configdir.BaseNames(changed)) + ")"
}

// record adds an event about a revision to the timeline.
func (r *reporter) record(severity eventlog.Severity, why eventlog.Reason, rev *store.Revision, message string) {
	r.Timeline.Record(eventlog.Event{Severity: severity, Reason: why, Message: message, Author: rev.Author, Revision: rev.Number})
}

// announce is record with a Kubernetes Event.
func (r *reporter) announce(severity eventlog.Severity, why eventlog.Reason, rev *store.Revision, message string) {
	r.record(severity, why, rev, message)
	r.Cluster.Announce(severity == eventlog.Warning, string(why), message)
}

func (r *reporter) recordKept(rev *store.Revision) {
	if rev.Provisional != nil {
		r.record(eventlog.Warning, eventlog.ConfigProvisional, rev, describe(rev)+" is active, and provisional until the API server is back")
	} else {
		r.record(eventlog.Normal, eventlog.ConfigApplied, rev, describe(rev)+" is active")
	}
}

// recordRequest records the outcomes that may leave no revision. The events have no number, since a later change gets the candidate's.
func (r *reporter) recordRequest(c *change, outcome Outcome, message string) {
	e := eventlog.Event{Severity: eventlog.Warning, Author: c.Author, Message: "a change " + origin(string(c.Cause), c.Author, c.revision.Changed)}

	switch {
	case c.DryRun:
		return
	case outcome == Refused:
		e.Reason, e.Message = eventlog.ConfigRefused, e.Message+" was refused: "+message
	case outcome == Pending:
		e.Reason, e.Message = eventlog.ConfigPending, e.Message+" does not work yet: "+message
	case outcome == Staged:
		e.Severity, e.Reason, e.Message = eventlog.Normal, eventlog.ConfigStaged, e.Message+" is staged for the next apply or boot"
	default:
		return
	}

	r.Timeline.Record(e)
}
